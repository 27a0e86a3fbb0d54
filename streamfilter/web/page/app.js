// Polls the API and draws it. The filter and entity on show are kept in the address.

import { bar, clock, el, gauge, label, likeliest, percent, timeline } from "./parts.js";

const $ = (id) => document.getElementById(id);
const link = (choice) => `#${new URLSearchParams(choice)}`;
const count = (number, one, many) => `${number.toLocaleString()} ${number === 1 ? one : many}`;
const horizonName = (horizon) => (/^\d+$/.test(horizon) ? count(+horizon, "step", "steps") : horizon);
const pair = (left, right) => el("div", { class: "pair" }, left, right);

let page = 1;
let timer;
let round = 0;
let isPressed = false;
let own = { key: "", marks: [] }; // in a large fleet, the daemon keeps little of any one entity

async function get(path) {
  const response = await fetch(`api${path}`, { signal: AbortSignal.timeout(10_000) });
  return response.ok ? response.json() : null;
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  try {
    const choice = new URLSearchParams(location.hash.slice(1));
    const overview = await get("");
    const filter = overview.filters.find(({ name }) => name === choice.get("filter")) ?? overview.filters[0];
    const root = `/${encodeURIComponent(filter.name)}`;
    const listing = await get(`${root}?${new URLSearchParams({ search: $("search").value, page })}`);
    const name = choice.get("entity");
    const entity = name && (await get(`${root}/${encodeURIComponent(name)}?history`));
    if (mine !== round) return;
    // Redrawing would swallow a click that is under way, or drop a selection.
    if (!isPressed && !String(getSelection())) draw(overview, filter, listing, entity);
    setStatus(overview.ready, overview.ready ? "live" : "not filtering; see the log");
  } catch {
    setStatus(false, "the daemon does not answer");
  }
  if (mine === round && !document.hidden) timer = setTimeout(refresh, 1000);
}

function setStatus(isLive, text) {
  $("status").className = isLive ? "live" : "";
  if ($("status").textContent !== text) $("status").textContent = text;
}

function draw(overview, filter, listing, entity) {
  const focused = document.activeElement.getAttribute("href");
  const tab = ({ name }) =>
    el("a", { href: link({ filter: name }), "aria-current": name === filter.name && "page" }, name);
  $("filters").replaceChildren(...overview.filters.map(tab));
  drawSummary(filter);
  drawListing(filter, listing, entity);
  $("detail").hidden = !entity;
  if (entity) drawDetail(filter, entity, overview.time);
  drawRejections(overview.rejections.filter((rejection) => rejection.filter === filter.name));
  [...document.links].find((anchor) => anchor.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

function drawSummary({ name, states, entities, messages, rejected }) {
  const shown = [...new Set([...states, ...(entities.unknown ? ["unknown"] : [])])];
  const totals = `${count(messages, "message", "messages")} · ${rejected.toLocaleString()} rejected`;
  const key = (state) => label(states, state, " ", el("b", {}, entities[state].toLocaleString()));
  $("summary").replaceChildren(
    el("div", { class: "title" }, el("h2", {}, name), el("span", { class: "quiet" }, totals)),
    bar(states, entities),
    el("div", { class: "legend" }, shown.map(key)),
  );
}

// The furthest forecast: its heading, and what to say of an entity.
function outlook(first) {
  const [awaited] = Object.keys(first.until ?? {});
  const left = ({ until: { [awaited]: { median } } }) => (median === null ? "maybe never" : median ? `${Math.ceil(median / 60)} min` : "");
  if (awaited) return [`Until ${awaited}`, left];
  const horizon = Object.keys(first.predictions).at(-1);
  if (!horizon) return ["", () => ""];
  const words = ([state, chance]) => `${state} ${percent(chance)}`;
  return first.reach
    ? [`Within ${horizonName(horizon)}`, (entity) => words(likeliest(entity.reach[horizon]))]
    : [`In ${horizonName(horizon)}`, (entity) => words(likeliest(entity.predictions[horizon]))];
}

function drawListing({ name, states }, listing, chosen) {
  page = listing.page;
  const place = listing.pages > 1 ? ` · ${page}/${listing.pages.toLocaleString()}` : "";
  $("position").textContent = count(listing.total, "entity", "entities") + place;
  $("previous").disabled = page === 1;
  $("next").disabled = page === listing.pages;
  if (!listing.total) {
    const why = $("search").value ? "No entity has that in its name." : "No readings have arrived yet.";
    return $("entities").replaceChildren(el("p", { class: "empty" }, why));
  }
  const [heading, forecast] = outlook(listing.entities[0]);
  const row = (entity) =>
    el(
      "a",
      {
        class: "row",
        href: link({ filter: name, entity: entity.entity }),
        "aria-current": entity.entity === chosen?.entity && "true",
      },
      el("span", { class: "name" }, entity.entity),
      label(states, entity.state),
      gauge(states, entity.belief, entity.state in entity.belief ? entity.state : undefined),
      el("span", { class: "state quiet" }, forecast(entity)),
    );
  const headings = ["Entity", "State", "Belief", heading].map((text) => el("span", {}, text));
  $("entities").replaceChildren(el("div", { class: "row heading" }, headings), ...listing.entities.map(row));
}

function marksOf(filter, entity, now) {
  const key = `${filter.name}/${entity.entity}`;
  const earliest = entity.history[0]?.time ?? Infinity;
  const older = own.key === key ? own.marks.filter((mark) => mark.time < Math.min(earliest, entity.time)) : [];
  const latest = { time: entity.time, state: entity.state, belief: filter.states.map((s) => entity.belief[s]) };
  own = { key, marks: [...older, ...entity.history, latest].sort((a, b) => a.time - b.time).slice(-1500) };
  // Without a step the time is the last message's, whose belief needs some width to show.
  const tail = filter.step ? 0 : Math.min(now - entity.time, (entity.time - own.marks[0].time) / 10 || 1);
  return [...own.marks, { ...latest, time: entity.time + Math.max(tail, 0) }];
}

function drawDetail(filter, entity, now) {
  const { states } = filter;
  const marks = marksOf(filter, entity, now);
  const section = (title, rows) => (rows.length ? [el("h3", {}, title), ...rows] : []);
  const reason = ([sensor, { value, pull, in_force }]) =>
    pair(
      el("span", {}, `${sensor} `, el("b", {}, spell(value)), el("span", { class: "quiet" }, in_force ? "" : " earlier")),
      pull ? gauge(states, pull) : el("span", { class: "quiet" }, "no evidence"),
    );
  const forecast = ([horizon, shares]) =>
    pair(el("span", {}, `in ${horizonName(horizon)}, `, el("b", {}, likeliest(shares)[0])), gauge(states, shares));
  const visits = Object.entries(entity.reach ?? {}).flatMap(([horizon, chances]) =>
    Object.entries(chances).map(([state, chance]) =>
      pair(label(states, state, ` within ${horizonName(horizon)}`), el("b", {}, percent(chance))),
    ),
  );
  const surprise = entity.surprise === null ? "impossible evidence" : `surprise ${entity.surprise.toFixed(2)}`;
  const close = el("a", { href: link({ filter: filter.name }), class: "quiet" }, "Close");
  $("detail").replaceChildren(
    el("div", { class: "title" }, el("h2", {}, entity.entity), close),
    el("p", {}, label(states, entity.state), el("span", { class: "quiet" }, ` · step ${entity.step.toLocaleString()} · ${surprise}`)),
    ...section("Belief and state", [
      timeline(states, marks),
      el("div", { class: "title quiet" }, [marks[0], marks.at(-1)].map((mark) => el("span", {}, clock(mark.time)))),
    ]),
    ...section("Why: each sensor's last value and pull", Object.entries(entity.evidence).map(reason)),
    ...section("Forecast", [...Object.entries(entity.predictions).map(forecast), ...visits]),
  );
}

function spell(value) {
  if (value === null) return "missing";
  if (typeof value === "object") return Object.values(value).map(spell).join(", ");
  return typeof value === "number" ? value.toLocaleString(undefined, { maximumSignificantDigits: 4 }) : String(value);
}

function drawRejections(rejections) {
  const row = ({ time, reason, topic, detail }) =>
    el(
      "div",
      { class: "rejection" },
      el("span", { class: "quiet" }, clock(time)),
      el("b", {}, reason),
      el("code", {}, topic),
      el("span", {}, detail),
    );
  $("rejections").replaceChildren(
    el("h2", {}, "Rejected messages"),
    ...(rejections.length ? rejections.slice(0, 15).map(row) : [el("p", { class: "quiet" }, "None.")]),
  );
}

function turnTo(number) {
  page = Math.max(number, 1);
  refresh();
}

$("search").addEventListener("input", () => turnTo(1));
$("previous").addEventListener("click", () => turnTo(page - 1));
$("next").addEventListener("click", () => turnTo(page + 1));
addEventListener("hashchange", () => refresh().then(() => $("detail").scrollIntoView({ block: "nearest" })));
addEventListener("pointerdown", (event) => (isPressed = event.button === 0));
for (const release of ["pointerup", "pointercancel"]) addEventListener(release, () => (isPressed = false));
document.addEventListener("visibilitychange", refresh);
refresh();
