// The pieces that the page is drawn from. Text is only ever added as text nodes.

export function el(tag, attributes, ...children) {
  const isDrawing = ["svg", "path", "rect"].includes(tag);
  const node = isDrawing
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (key === "style") Object.assign(node.style, value);
    else if (value !== false) node.setAttribute(key, value);
  }
  node.append(...children.flat());
  return node;
}

export function colour(states, state) {
  const index = states.indexOf(state);
  return index < 0 ? "var(--unknown)" : `var(--state-${index % 8})`;
}

export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString();

export function percent(share) {
  if (share > 0.995 && share < 1) return ">99%";
  if (share < 0.005 && share > 0) return "<1%";
  return `${Math.round(share * 100)}%`;
}

export const likeliest = (shares) => Object.entries(shares).reduce((a, b) => (b[1] > a[1] ? b : a));

export function label(states, state, ...after) {
  const dot = el("i", { style: { background: colour(states, state) } });
  return el("span", { class: "state" }, dot, state, ...after);
}

export function bar(states, shares) {
  const names = [...new Set([...states, ...Object.keys(shares)])].filter((name) => shares[name]);
  const total = names.reduce((sum, name) => sum + shares[name], 0);
  const title = names.map((name) => `${name} ${percent(shares[name] / total)}`).join(", ");
  const part = (name) => ({ width: `${(100 * shares[name]) / total}%`, background: colour(states, name) });
  return el("div", { class: "bar", role: "img", title }, names.map((name) => el("span", { style: part(name) })));
}

export function gauge(states, shares, state = likeliest(shares)[0]) {
  return el("div", { class: "gauge" }, bar(states, shares), el("span", {}, percent(shares[state])));
}

// Stacked probabilities over time, with the state as a strip beneath.
export function timeline(states, marks) {
  const start = marks[0].time;
  const span = marks.at(-1).time - start || 1;
  const edges = [...marks.map((mark) => (1000 * (mark.time - start)) / span), 1000];
  const bands = states.map((state, index) => {
    const heights = marks.map((mark) => 86 * mark.belief.slice(index).reduce((a, b) => a + b));
    const steps = heights.map((height, i) => `V${86 - height}H${edges[i + 1]}`).join("");
    return el("path", { d: `M0 86${steps}V86Z`, style: { fill: colour(states, state) } });
  });
  const strip = [...new Set(marks.map((mark) => mark.state))].map((state) => {
    const box = (mark, i) => (mark.state === state ? `M${edges[i]} 91H${edges[i + 1]}v9H${edges[i]}Z` : "");
    return el("path", { d: marks.map(box).join(""), style: { fill: colour(states, state) } });
  });
  const frame = { viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img" };
  return el("svg", { ...frame, "aria-label": "The belief over time" }, bands, strip);
}
