// The list for whoever is looking, with each score's uncertainty and how far each item has just moved.

import { h } from "../dom.js";
import { personBody, viewedPerson, viewedRules } from "../questions.js";
import { post, withRows } from "../server.js";
import { ask, go, state } from "../state.js";
import { openItem } from "./item.js";
import { awaited, button, hint, named, percent, span, thumbnail } from "./parts.js";
import { like } from "./person.js";

const LENGTH = 12;
const SOURCES = {
  history: "From what they have liked",
  features: "From their profile alone",
  fallback: "Nothing is known of them yet, so this is a general list",
};

export function askForList() {
  return ask("list", { person: viewedPerson(), rules: viewedRules() }, loadList);
}

async function loadList({ person, rules }, { previous }) {
  const answer = await post("recommend", { ...(await personBody(person)), ...rules, k: LENGTH, details: true });
  const entries = await withRows(answer.items);
  const earlier = previous?.user === person.user ? previous.entries.map(({ item_id }) => String(item_id)) : null;
  return { user: person.user, source: answer.source, entries, earlier };
}

export function listCard({ items }, list) {
  const user = state.view.get("user");
  const heading = h("h2", { id: "list-title", class: "title" }, user ? `For user ${user}` : "For a new visitor");
  const show = (value) => listBody(items, value, openItem(list));
  return h(
    "section",
    { id: "list", class: "card", tabindex: -1, "aria-labelledby": "list-title" },
    heading,
    awaited(list, show),
  );
}

function listBody(items, { source, entries, earlier }, open) {
  if (!entries.length) return hint("No item is left under these rules.");
  const ends = entries.flatMap(({ score, score_std }) => [score - score_std, score + score_std]);
  const scale = { low: Math.min(...ends), high: Math.max(...ends) + 1e-9 };
  const doubt = entries.reduce((sum, { score_std }) => sum + score_std, 0) / entries.length;
  const legend = [
    "Each score has its standard deviation, on average ",
    h("strong", { id: "doubt" }, `± ${doubt.toFixed(2)}`),
  ];
  return [
    h("div", { class: "legend" }, hint(SOURCES[source]), hint(...legend)),
    h(
      "ol",
      {},
      entries.map((entry, rank) => listRow(items, entry, { rank, earlier, scale, open })),
    ),
  ];
}

function listRow(items, { row, score, score_std }, { rank, earlier, scale, open }) {
  const id = items.id(row);
  const name = items.name(row);
  return h(
    "li",
    { class: id === open ? "chosen" : null },
    span("rank number hint", rank + 1),
    thumbnail(items, row),
    named(items, row),
    movement(earlier ? earlier.indexOf(id) : rank, rank),
    span(
      "score number",
      span("", score.toFixed(2), span("hint", ` ± ${score_std.toFixed(2)}`)),
      interval(score, score_std, scale),
    ),
    span(
      "buttons",
      button("Like", () => like(id, name), { "aria-label": `Like ${name}` }),
      button("Why?", () => go({ item: id }), { "aria-label": `Why? ${name}` }),
    ),
  );
}

function interval(score, std, { low, high }) {
  const style = `left: ${percent((score - std - low) / (high - low))}; width: ${percent((2 * std) / (high - low))}`;
  return span("track", h("i", { style }));
}

function movement(from, to) {
  if (from < 0) return span("move number up", "new");
  if (from === to) return span("move");
  return from > to ? span("move number up", `↑${from - to}`) : span("move number down", `↓${to - from}`);
}
