// One entity: what it is, why, what happened, and how to correct it.

import { chart } from "./chart.js";
import { choice, el, gauge, label, likeliest, link, percent, quiet, view } from "./parts.js";
import { horizonName, moment, span, spell, wait } from "./words.js";

export const RANGES = { hour: 3600, day: 86400, week: 7 * 86400 };
export const chosenRange = () => (view().range in RANGES ? view().range : "hour");
const MOST_CHANGES = 12;
const MOST_REASONS = 10;

const section = (title, ...rows) => (rows.flat().length ? [el("h3", {}, title), rows] : []);
const pair = (left, right) => el("div", { class: "pair" }, left, right);

export function detail(filter, entity, course, now, pointer) {
  const { states } = filter;
  const end = filter.step ? entity.time : Math.max(entity.time, now);
  const ranges = Object.keys(RANGES).map((range) => choice(range, { range }, range === chosenRange()));
  const change = ({ time, to }, i, all) =>
    pair(label(states, to, " ", quiet(`for ${span((all[i + 1]?.time ?? end) - time)}`)), quiet(moment(time)));
  const waits = Object.entries(entity.until ?? {}).filter(([, { median }]) => median !== 0);
  const left = ([state, { low, median, high }]) =>
    el("p", {}, el("b", {}, wait(filter, median)), ` until ${state} `, quiet(`(${wait(filter, low)} to ${wait(filter, high)})`));
  return [
    el("div", { class: "title" }, el("h2", {}, entity.entity), el("a", { href: link({ entity: "" }), class: "quiet" }, "Close")),
    el(
      "p",
      { class: "headline" },
      label(states, entity.state),
      quiet(entity.since ? ` since ${moment(entity.since)}` : "", ` · last heard ${span(now - entity.heard)} ago`),
    ),
    entity.state === "unknown" ? [] : waits.map(left),
    el("p", { id: "why" }, why(entity, now)),
    el("div", { class: "title ranges" }, el("h3", {}, "The last"), el("span", {}, ranges)),
    course ? chart(filter, entity, course, [end - RANGES[chosenRange()], end], pointer) : el("p", { class: "quiet" }, "History is off."),
    section("Changes", (course?.changes ?? []).map(change).reverse().slice(0, MOST_CHANGES)),
    section("Readings, and what each alone would say", reasons(states, entity)),
    section("Forecast", forecasts(states, entity)),
    section("Wrong?", el("p", { class: "quiet" }, "Send the right state's name to ", el("code", {}, entity.set_topic), ". Later, ", el("code", {}, "streamfilter fit"), " learns from it.")),
  ];
}

function why({ state, belief, evidence, offline, heard }, now) {
  if (state === "unknown") {
    return offline.length ? `Unknown, because ${offline.join(" and ")} went offline.` : `Unknown, because nothing has been heard for ${span(now - heard)}.`;
  }
  const speaking = Object.entries(evidence).filter(([, { pull, value }]) => pull && value !== null);
  const favours = ([, { pull }]) => likeliest(pull)[0] === state;
  const say = (entries) =>
    entries.sort(([, a], [, b]) => likeliest(b.pull)[1] - likeliest(a.pull)[1]).slice(0, 3).map(([name, { value, in_force }]) => `${name} ${in_force ? "is" : "was"} ${spell(value)}`).join(" and ");
  const [pro, con] = [say(speaking.filter(favours)), say(speaking.filter((entry) => !favours(entry)))];
  const cause = pro ? `because ${pro}` : "from earlier readings";
  const rule = evidence.rule?.number ? ` Rule ${evidence.rule.number} is in force: ${evidence.rule.value}.` : "";
  return `${percent(belief[state])} ${state}, ${cause}${con && `, although ${con}`}.${rule}`;
}

function reasons(states, { evidence, offline }) {
  const row = ([name, { value, pull, in_force }]) => {
    const note = offline.includes(name) ? " offline" : in_force ? "" : " earlier";
    const said = pull ? el("div", {}, gauge(states, pull), quiet(likeliest(pull)[0])) : quiet("no evidence by itself");
    return pair(el("span", {}, `${name} `, el("b", {}, value === null && pull ? "" : spell(value)), quiet(note)), said);
  };
  return Object.entries(evidence).filter(([, entry]) => !("number" in entry)).slice(0, MOST_REASONS).map(row);
}

function forecasts(states, { predictions, reach = {} }) {
  const forecast = ([horizon, shares]) =>
    pair(el("span", {}, `in ${horizonName(horizon)}, `, el("b", {}, likeliest(shares)[0])), gauge(states, shares));
  const visits = ([horizon, chances]) =>
    Object.entries(chances).map(([state, chance]) => pair(label(states, state, ` within ${horizonName(horizon)}`), el("b", {}, percent(chance))));
  return [...Object.entries(predictions).map(forecast), ...Object.entries(reach).flatMap(visits)];
}
