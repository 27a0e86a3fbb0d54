// Readings, belief and state on one time axis. Each series is pairs of time and value.

import { colour, el, label, likeliest, percent, quiet } from "./parts.js";
import { moment, spell } from "./words.js";

const MOST_READINGS = 6;
const valueAt = (points, time) => points.findLast(([at]) => at <= time)?.[1];

export function chart(filter, entity, course, [from, to], pointer) {
  const { states } = filter;
  const x = (time) => Math.min(Math.max((1000 * (time - from)) / (to - from), 0), 1000).toFixed(1);
  const box = (start, end) => `M${x(start)} 0H${Math.max(x(end), +x(start) + 1.5)}V100H${x(start)}Z`;
  const beliefs = states.map((state) => [...(course.beliefs[state] ?? []), [entity.time, entity.belief[state]]]);
  const stays = staysOf(entity, course, beliefs[0][0][0]);
  const outages = course.marks.filter(({ kind }) => kind === "outage").map(({ time, length }) => [time, time + length]);
  const gaps = [...outages, ...stays.flatMap(([start, state], i) => (state === "unknown" ? [[start, stays[i + 1]?.[0] ?? to]] : []))];
  const at = pointer === null ? null : from + pointer * (to - from);
  const isInGap = at !== null && gaps.some(([start, end]) => start <= at && at < end);

  const panel = (name, kind, reading, shapes) =>
    el(
      "div",
      { class: `panel ${kind}` },
      el("div", { class: "title" }, quiet(name), el("b", {}, at === null ? "" : isInGap ? "not heard" : reading)),
      el(
        "svg",
        { viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img", "aria-label": `${name} over time` },
        shapes,
        el("path", { class: "gap", d: gaps.map(([start, end]) => box(start, end)).join("") }),
        el("path", { class: "cursor", d: at === null ? "" : `M${x(at)} 0V100` }),
      ),
    );

  const readings = Object.entries(course.readings).slice(0, MOST_READINGS).map(([name, points]) => {
    const values = points.map(([, value]) => value).filter((value) => value !== null);
    const words = course.words[name];
    const [low, high] = words.length ? [0, words.length - 1] : [Math.min(...values), Math.max(...values)];
    const y = (value) => (92 - (84 * (value - low)) / (high - low || 1)).toFixed(1);
    const piece = ([time, value], i) => {
      const start = points[i - 1]?.[1] == null ? `M${x(time)} ` : "V";
      return value === null ? "" : `${start}${y(value)}H${x(points[i + 1]?.[0] ?? to)}`;
    };
    const value = valueAt(points, at) ?? null;
    const range = words.length || !values.length ? "" : `, ${spell(low)} to ${spell(high)}`;
    return panel(name + range, "reading", words[value] ?? spell(value), el("path", { class: "line", d: points.map(piece).join("") }));
  });

  const times = beliefs[0].map(([time]) => time);
  const bands = states.map((state, index) => {
    const height = (i) => 100 * beliefs.slice(index).reduce((sum, points) => sum + (points.at(i - times.length)?.[1] ?? 0), 0);
    const steps = times.map((_, i) => `V${(100 - height(i)).toFixed(1)}H${x(times[i + 1] ?? to)}`).join("");
    return el("path", { d: `M${x(times[0])} 100${steps}V100Z`, style: { fill: colour(states, state) } });
  });
  const [leader, share] = likeliest(Object.fromEntries(states.map((state, i) => [state, valueAt(beliefs[i], at) ?? 0])));

  const strip = states.map((state) => {
    const d = stays.map(([start, own], i) => (own === state ? box(start, stays[i + 1]?.[0] ?? to) : "")).join("");
    return el("path", { d, style: { fill: colour(states, state) } });
  });
  const corrections = course.marks.filter(({ kind }) => kind === "label");
  strip.push(el("path", { class: "correction", d: corrections.map(({ time, length }) => box(time, time + length)).join("") }));

  const ticks = at === null ? [from, (from + to) / 2, to].map((time) => quiet(moment(time, false))) : el("b", {}, moment(at));
  return el(
    "div",
    { id: "chart" },
    readings,
    panel("belief", "belief", share ? `${leader} ${percent(share)}` : "", bands),
    panel("state", "strip", valueAt(stays, at) ?? "", strip),
    el("div", { class: "title" }, ticks),
    el("div", { class: "legend" }, states.map((state) => label(states, state)), gaps.length > 0 && quiet("blank: not heard")),
  );
}

// When each state began, from the first that is known.
function staysOf(entity, { changes }, earliest) {
  const first = changes[0];
  const start = first ? [first.lasted === null ? earliest : first.time - first.lasted, first.from] : [entity.since ?? earliest, entity.state];
  return [start, ...changes.map(({ time, to }) => [time, to])];
}
