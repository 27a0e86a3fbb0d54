// One filter: its entities, and what has become of its messages.

import { bar, choice, el, gauge, label, likeliest, link, percent, quiet, view } from "./parts.js";
import { count, horizonName, moment, span, wait } from "./words.js";

const ORDERS = { reach: "by risk", until: "by time left" };

export function summary({ name, states, entities, messages, rejected, orders }) {
  const { state: chosen, sort = orders[0] } = view();
  const chip = (state) =>
    choice(label(states, state, " ", el("b", {}, entities[state].toLocaleString())), { state: state === chosen ? "" : state, page: "" }, state === chosen);
  const sorts = orders.length > 1 ? orders.map((order) => choice(ORDERS[order], { sort: order, page: "" }, order === sort)) : [];
  return [
    el("div", { class: "title" }, el("h2", {}, name), quiet(`${count(messages, "message")} · ${rejected.toLocaleString()} rejected`)),
    bar(states, entities),
    el("div", { class: "title chips" }, el("span", {}, [...new Set([...states, ...(entities.unknown ? ["unknown"] : [])])].map(chip)), el("span", {}, sorts)),
  ];
}

export function paging({ total, page, pages }) {
  const turn = (id, text, to) => el("a", { id, class: "chip", href: to >= 1 && to <= pages && link({ page: to }), "aria-label": `${id} page` }, text);
  const place = pages > 1 ? ` · ${page}/${pages.toLocaleString()}` : "";
  return [el("span", { id: "position", class: "quiet" }, count(total, "entity", "entities") + place), pages > 1 && [turn("previous", "‹", page - 1), turn("next", "›", page + 1)]];
}

export function entityRows(filter, { entities, heard }, now) {
  if (!entities.length) {
    const trouble = filter.inputs.find((input) => input.trouble)?.trouble;
    return el("p", { class: "empty" }, view().search || view().state ? "No entity matches." : `No readings so far${trouble ? `: ${trouble}` : ""}.`);
  }
  const row = (entity, i) =>
    el(
      "a",
      { class: "row", href: link({ entity: entity.entity }), "aria-current": entity.entity === view().entity && "true" },
      el("span", {}, el("b", {}, entity.entity), quiet(`heard ${span(now - heard[i])} ago`)),
      el("span", {}, label(filter.states, entity.state), quiet(entity.since ? `for ${span((filter.step ? entity.time : now) - entity.since)}` : "")),
      entity.state in entity.belief ? [gauge(filter.states, entity.belief, entity.state), el("span", {}, outlook(filter, entity))] : quiet("no fresh reading"),
    );
  return entities.map(row);
}

function outlook(filter, { until = {}, reach, predictions }) {
  const [awaited, levels] = Object.entries(until).find(([, { median }]) => median !== 0) ?? [];
  const horizon = Object.keys(predictions).at(-1);
  const [state, chance] = horizon ? likeliest((reach ?? predictions)[horizon]) : [];
  const forecast = horizon && quiet(`${state} ${reach ? "within" : "in"} ${horizonName(horizon)}: ${percent(chance)}`);
  return awaited ? [el("span", {}, `${wait(filter, levels.median)} until ${awaited}`), reach && forecast] : forecast;
}

export function inputs({ inputs }, broker) {
  const row = ({ topic, subscription, matched, ignored, trouble }) =>
    el(
      "div",
      { class: "line" },
      el("code", {}, subscription ?? topic),
      quiet(subscription ? `${count(matched, "message")}, ${ignored.toLocaleString()} ignored` : "inside the daemon"),
      el("span", { class: "trouble" }, trouble),
    );
  const where = broker && quiet(`${broker.connected ? "connected to" : "cannot reach"} ${broker.url}`);
  return [el("div", { class: "title" }, el("h2", {}, "Inputs"), where), inputs.map(row)];
}

export function rejections(all) {
  const row = ({ time, reason, topic, detail, times }) =>
    el("div", { class: "line" }, el("code", {}, topic), quiet(`${count(times, "time")}, last ${moment(time)}`), el("span", {}, el("b", { class: "trouble" }, reason), ` ${detail}`));
  return [el("h2", {}, "Rejected messages"), all.length ? all.slice(0, 15).map(row) : el("p", { class: "quiet" }, "None.")];
}
