// The open item, stored or on trial: its values, the reasons for its score, the items like it, and its audience.

import { h } from "../dom.js";
import { personBody, readValues, readable, viewedPerson, viewedRules } from "../questions.js";
import { post } from "../server.js";
import { asGroup, ask, go, groupOf, state } from "../state.js";
import { asText } from "../table.js";
import { openEditor, openRemoval, openSaving } from "./editing.js";
import { describeUnknown } from "./fields.js";
import { awaited, button, hint, named, percent, span, thumbnail, warning } from "./parts.js";

const REASONS = 8;
const GENERAL_REASONS = {
  popularity: "Its popularity",
  trend: "Its recent trend",
  repeat: "Their earlier events with it",
  shown: "It was shown to them lately",
};
const TRIAL = "trial";

/** The trial in the address: the id of the stored item that it changes, or "" for a new one, and the typed values. */
export function viewedTrial() {
  return state.view.has("trial") ? { id: state.view.get("trial"), values: groupOf("try") } : null;
}

export const withoutTrial = () => ({ trial: null, ...asGroup("try") });

/** The id of the stored item in the panel. Where there is room, the list's first stands there until one is chosen. */
export function openItem(list) {
  if (isTrialOpen()) return null;
  const first = state.wide ? list.value?.entries[0] : null;
  return state.view.get("item") || (first ? String(first.item_id) : null);
}

function isTrialOpen() {
  return state.view.get("show") === TRIAL && state.view.has("trial") && !state.view.has("item");
}

/** Beside the list if there is room, and otherwise over it. */
export function itemPanel(shop, list) {
  const id = openItem(list);
  const content = (id !== null || isTrialOpen()) && panelContent(shop, id);
  const props = { id: "item", class: "card", "aria-label": "The open item", tabindex: -1 };
  if (state.wide) return content && h("section", props, content);
  const close = () => go({ item: null, show: null });
  const closer = h("div", { class: "actions closer" }, button("Close", close));
  return h(
    "dialog",
    { ...props, "data-shown": Boolean(content), onclose: content && close },
    content && [closer, content],
  );
}

/** Leads back to a trial while something else is open. */
export function trialNotice({ items }) {
  const trial = viewedTrial();
  if (!trial || isTrialOpen()) return null;
  const name = trial.values[items.title] || (trial.id ? `item ${trial.id}` : "a new item");
  const show = button("Show the trial", () => go({ item: null, show: TRIAL }));
  return h(
    "div",
    { id: "trial-notice", class: "card notice" },
    h("p", {}, `You are trying ${name}. Nothing is stored.`),
    show,
  );
}

function panelContent(shop, id) {
  const trial = id === null ? viewedTrial() : null;
  const answer = ask("item", { id, trial, person: viewedPerson(), rules: viewedRules() }, loadReport);
  const isAboutIt = answer.value?.id === id; // a button must never act on an item other than the one in the address
  const show = (report) => reportBody(shop, report);
  // Each item gets an element of its own, which starts scrolled to the top.
  return h(
    "div",
    { id: `about-${encodeURIComponent(id)}`, class: "scrolls" },
    trial && trialActions(shop, trial),
    awaited(isAboutIt ? answer : { ...answer, value: undefined }, show),
  );
}

async function loadReport({ id, trial, person, rules }) {
  const question = { ...(await personBody(person)), ...rules };
  if (!trial) return { id, readings: {}, ...(await post("explorer/item", { item_id: id, question })) };
  const readings = await readValues({ side: "item", values: trial.values });
  const report = await post("explorer/trial", { item_id: trial.id || null, values: readable(readings), question });
  return { id, readings, isNew: !trial.id, ...report };
}

function trialActions({ mayWrite }, trial) {
  return h(
    "div",
    { id: "trial", class: "notice" },
    h("p", {}, "This is a trial. Nothing is stored.", !mayWrite && " Saving it needs the full key."),
    h(
      "div",
      { class: "actions" },
      button("Edit", () => openEditor(trial.id, trial.values)),
      button("Discard", () => go({ ...withoutTrial(), show: null })),
      mayWrite && button("Save…", () => openSaving(trial), { class: "primary" }),
    ),
  );
}

function reportBody({ items, users, mayWrite }, report) {
  const { id, row, rank, readings, isNew } = report;
  const name = isNew ? asText(row[items.title]) || "A new item" : items.name(row);
  const line = (table, other, open) =>
    h(
      "li",
      {},
      button(named(table, other), () => open(table.id(other))),
    );
  const showUser = (user) => go({ user, past: null, ...(!state.wide && { item: null, show: null }) });
  return [
    h(
      "div",
      { class: "headline" },
      items.pictureOf(row) && thumbnail(items, row),
      h("h2", { id: "item-name", class: "title" }, name),
    ),
    facts(items, row, isNew),
    h("div", {}, Object.entries(readings).map(readingNote)),
    h(
      "p",
      { id: "item-rank", class: "hint" },
      rank ? `It is number ${rank} in this list.` : "It is not among the first 100 of this list.",
    ),
    h("h3", {}, "Why it scores as it does"),
    reasonList(items, report),
    h("h3", {}, "Items like it"),
    h(
      "ul",
      { id: "similar", class: "lines" },
      report.similar.map((other) => line(items, other, (item) => go({ item }))),
    ),
    h("h3", {}, "Who would get it"),
    h(
      "ul",
      { id: "audience", class: "lines" },
      report.audience.map((other) => line(users, other, showUser)),
    ),
    id !== null &&
      h(
        "div",
        { class: "actions" },
        button("Try other values", () => openEditor(id)),
        mayWrite && button("Remove…", () => openRemoval(id, name)),
      ),
  ];
}

function facts(items, row, isNew) {
  const pairs = [["id", isNew ? "" : items.id(row)], ...items.details.map(({ name }) => [name, asText(row[name])])];
  const fact = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", { class: "clamp", title: value }, value));
  return h("dl", { id: "facts", class: "facts" }, pairs.filter(([, value]) => value).map(fact));
}

export function readingNote([column, { problem, unknown }]) {
  if (problem) return h("p", { class: "problem" }, `${column} is left out: ${problem}`);
  return unknown.length > 0 && warning(`${column}: ${describeUnknown(unknown)}`);
}

function reasonList(items, { reasons, liked }) {
  if (!reasons.length) return hint("Nothing personal: there are no likes and no profile to go by.");
  const strongest = reasons.toSorted((a, b) => Math.abs(b.effect) - Math.abs(a.effect)).slice(0, REASONS);
  const largest = Math.abs(strongest[0].effect) || 1;
  const rows = new Map(liked.map((row) => [items.id(row), row]));
  const cause = ({ kind, name }) => {
    if (kind === "history") return `Liked ${items.name(rows.get(name) ?? { item_id: name })}`;
    const text = items.columns.find((column) => column.type === "text" && name.startsWith(`${column.name}=`));
    if (kind === "item") return `Its ${text?.name ?? name.replace("=", ": ")}`;
    if (kind === "feature") return `Their ${name.replace("=", ": ")}`;
    return GENERAL_REASONS[kind] ?? name;
  };
  const lines = strongest
    .sort((a, b) => b.effect - a.effect)
    .map((reason) => effectLine(cause(reason), reason.effect, largest));
  return h("ul", { id: "reasons" }, lines);
}

function effectLine(cause, effect, largest) {
  const sign = effect < 0 ? "down" : "up";
  const bar = span(`effect ${sign}`, h("i", { style: `width: ${percent(Math.abs(effect) / largest)}` }));
  return h(
    "li",
    {},
    span("clamp", cause),
    bar,
    span(`number ${sign}`, `${effect < 0 ? "−" : "+"}${Math.abs(effect).toFixed(2)}`),
  );
}
