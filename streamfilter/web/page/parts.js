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
  node.append(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

// Only what differs is touched, so a selection, the focus and a click under way all survive.
export function show(parent, ...children) {
  const wanted = [...el("div", {}, children).childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((next, i) => {
    const old = parent.childNodes[i];
    if (!old) return parent.append(next);
    if (old.isEqualNode(next)) return;
    if (old.nodeName !== next.nodeName) return old.replaceWith(next);
    if (old.nodeType === Node.TEXT_NODE) return (old.data = next.data);
    for (const { name } of [...old.attributes]) if (!next.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of next.attributes) {
      if (name === "style") old.style.cssText = next.style.cssText;
      else old.setAttribute(name, value);
    }
    show(old, ...next.childNodes);
  });
}

export const quiet = (...text) => el("span", { class: "quiet" }, text);

// The view is kept in the address.
export const view = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
export const link = (changes, base = view()) =>
  `#${new URLSearchParams(Object.entries({ ...base, ...changes }).filter(([, value]) => value))}`;
export const choice = (text, changes, isChosen) => el("a", { href: link(changes), class: "chip", "aria-current": isChosen && "true" }, text);

export function colour(states, state) {
  const index = states.indexOf(state);
  if (index < 0) return "var(--unknown)";
  return index < 8 ? `var(--state-${index})` : `oklch(${index % 2 ? 0.45 : 0.84} 0.12 ${(index * 137.5 + 170) % 360})`;
}

export const likeliest = (shares) => Object.entries(shares).reduce((a, b) => (b[1] > a[1] ? b : a));

export function percent(share) {
  if (share > 0.995) return ">99%";
  if (share < 0.005 && share > 0) return "<1%";
  return `${Math.round(share * 100)}%`;
}

export function label(states, state, ...after) {
  return el("span", { class: "state" }, el("i", { style: { background: colour(states, state) } }), state, after);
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
