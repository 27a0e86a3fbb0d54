// Polls the API and draws it.

import { RANGES, chosenRange, detail } from "./detail.js";
import { entityRows, inputs, paging, rejections, summary } from "./fleet.js";
import { el, link, show, view } from "./parts.js";
import { moment } from "./words.js";

const $ = (id) => document.getElementById(id);

let timer;
let round = 0;
let liveAt = Date.now() / 1000;
let pointer = null; // how far along the chart
let drawDetail = () => {};
let past = {}; // the last course that was read, which is slow to change over a long range

async function get(path, query = {}) {
  const response = await fetch(`api${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(10_000) });
  if (response.status >= 500) throw new Error(response.statusText);
  return response.ok ? response.json() : null;
}

async function courseOf(path, entity, now) {
  const [range, key] = [RANGES[chosenRange()], `${path} ${chosenRange()} ${entity.since}`];
  if (past.key !== key || now - past.time > range / 3600) {
    past = { key, time: now, course: await get(`${path}/course`, { since: entity.time - range }) };
  }
  return past.course;
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  try {
    const { filter: wanted, entity: name, range, ...query } = view();
    const overview = await get("");
    const filter = overview.filters.find(({ name }) => name === wanted) ?? overview.filters[0];
    const root = `/${encodeURIComponent(filter.name)}`;
    const path = `${root}/${encodeURIComponent(name)}`;
    const listing = (await get(root, query)) ?? (await get(root));
    const entity = name && (await get(path, { history: "" }));
    const course = entity && (await courseOf(path, entity, overview.time));
    if (mine !== round) return;
    drawDetail = () => entity && show($("detail"), detail(filter, entity, course, overview.time, pointer));
    draw(overview, filter, listing, entity);
    const isCutOff = overview.broker && !overview.broker.connected;
    setStale(overview.ready ? "" : isCutOff ? `The daemon cannot reach ${overview.broker.url}` : "The daemon is not filtering; see its log");
  } catch {
    setStale("The daemon does not answer");
  }
  if (mine === round && !document.hidden) timer = setTimeout(refresh, 1000);
}

function setStale(cause) {
  if (!cause) liveAt = Date.now() / 1000;
  document.body.classList.toggle("stale", Boolean(cause));
  $("stale").hidden = !cause;
  show($("stale"), cause && `${cause}. What you see is stale, and was last live at ${moment(liveAt)}.`);
  show($("status"), cause ? "stale" : "live");
}

function draw(overview, filter, listing, entity) {
  const tab = ({ name }) => el("a", { href: link({ filter: name }, {}), class: "chip", "aria-current": name === filter.name && "page" }, name);
  show($("filters"), overview.filters.map(tab));
  show($("summary"), summary(filter));
  show($("paging"), paging(listing));
  show($("entities"), entityRows(filter, listing, overview.time));
  show($("inputs"), inputs(filter, overview.broker));
  show($("rejections"), rejections(overview.rejections.filter((rejection) => rejection.filter === filter.name)));
  if (document.activeElement !== $("search")) $("search").value = view().search ?? "";
  $("detail").hidden = !entity;
  drawDetail();
}

function point(event) {
  const box = event.type === "pointermove" && event.target.closest("#chart")?.getBoundingClientRect();
  const before = pointer;
  pointer = box ? (event.clientX - box.left) / box.width : null;
  if (pointer !== before) drawDetail();
}

$("search").addEventListener("input", ({ target }) => location.replace(link({ search: target.value, page: "" })));
for (const type of ["pointermove", "pointerleave"]) $("detail").addEventListener(type, point);
addEventListener("hashchange", async ({ oldURL }) => {
  await refresh();
  const before = new URLSearchParams(new URL(oldURL).hash.slice(1)).get("entity");
  if (view().entity !== before) $("detail").scrollIntoView({ block: "nearest" });
});
document.addEventListener("visibilitychange", refresh);
refresh();
