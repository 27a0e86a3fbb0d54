// Numbers and times, as people say them.

export const count = (number, one, many = `${one}s`) => `${number.toLocaleString()} ${number === 1 ? one : many}`;
export const horizonName = (horizon) => (/^\d+$/.test(horizon) ? count(+horizon, "step") : horizon);

export function span(seconds) {
  if (seconds < 90) return `${Math.max(Math.round(seconds), 0)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${+(seconds / 3600).toFixed(1)} h`;
  return count(Math.round(seconds / 86400), "day");
}

export function moment(seconds, withSeconds = true) {
  const time = { hour: "2-digit", minute: "2-digit", second: withSeconds ? "2-digit" : undefined, hourCycle: "h23" };
  return new Date(seconds * 1000).toLocaleString(undefined, { day: "numeric", month: "short", ...time });
}

// Of `until`, which counts steps where the model has no `step`.
export const wait = (filter, amount) => (amount === null ? "maybe never" : filter.step ? span(amount) : count(amount, "step"));

export function spell(value) {
  if (value === null) return "missing";
  if (typeof value === "object") return Object.values(value).map(spell).join(", ");
  if (typeof value !== "number") return String(value);
  return value.toLocaleString(undefined, Math.abs(value) < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 });
}
