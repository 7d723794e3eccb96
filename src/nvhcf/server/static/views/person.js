// Who is looking: a user, their profile and their past, and the likes of this session.

import { h } from "../dom.js";
import { readValues } from "../questions.js";
import { get, rowsOf, withRows } from "../server.js";
import { addTo, asGroup, ask, change, go, groupOf, state, takeFrom } from "../state.js";
import { asTyped, counted } from "../table.js";
import { rowField, valueField } from "./fields.js";
import { awaited, button, card, chips, hint, span, warning } from "./parts.js";

const EVENTS_A_PAGE = 20;

export const showUser = (user) => go({ user: user || null, past: null });

export function like(id, name = "the item") {
  addTo("like", id);
  change({ announcement: `Liked ${name}.` });
}

export function personCard({ users, items }) {
  const user = state.view.get("user") ?? "";
  const stored = ask("user", user, async (id) => [...(await rowsOf("user", [id])).values()][0] ?? null);
  const row = stored.waiting ? undefined : stored.value;
  const typed = groupOf("profile");
  const readings = ask("profile", { side: "user", values: typed }, readValues);
  const reading = (column) => (readings.waiting ? undefined : readings.value?.[column.name]);
  const strays = Object.keys(typed).filter((name) => !users.columns.some((column) => column.name === name));
  const isEdited = Object.keys(typed).length > 0;
  return card(
    "person",
    "Who is looking",
    isEdited && button("Reset profile", () => go(asGroup("profile")), { class: "link" }),
    rowField(users, {
      id: "user",
      label: "User id",
      value: user,
      placeholder: "A new visitor",
      commit: showUser,
      note: user && row === null ? `The model has no user “${user}”, so they count as a new visitor.` : null,
    }),
    h(
      "div",
      { id: "profile" },
      users.columns.map((column, n) => profileField(users, column, n, row, reading(column))),
    ),
    strays.length > 0 && warning(`This model has no column for ${strays.join(", ")}, so that is left out.`),
    isEdited && user && hint("The typed values stand in for the stored ones. Nothing is stored."),
    user && stored.value && past(items, user),
  );
}

function profileField(users, column, position, row, reading) {
  const parameter = `profile.${column.name}`;
  const stored = asTyped(row?.[column.name], column);
  const commit = (text) => go({ [parameter]: text === stored ? null : text });
  return valueField(users, column, {
    id: `profile-${position}`,
    value: state.view.get(parameter) ?? stored,
    commit,
    reading,
  });
}

function past(items, user) {
  const offset = Math.max(0, parseInt(state.view.get("past")) || 0);
  const answer = ask("past", { user_id: user, offset, k: EVENTS_A_PAGE }, async (page) => {
    const { verdicts, events } = await get("explorer/history", page);
    return { verdicts: Object.entries(verdicts), events: await withRows(events), offset: page.offset };
  });
  return h(
    "div",
    { id: "past", tabindex: -1 },
    h("h3", {}, "Their past"),
    awaited(answer, (page) => pastPage(items, page)),
  );
}

function pastPage(items, { verdicts, events, offset }) {
  const total = verdicts.reduce((sum, [, count]) => sum + count, 0);
  if (!total) return hint("They have no events.");
  const tally = verdicts.map(([verdict, count]) => `${count.toLocaleString("en")} ${verdict}`).join(", ");
  const turn = (text, start) => button(text, () => go({ past: Math.max(0, start) || null }), { class: "link" });
  const end = offset + events.length;
  return [
    hint(`${counted(total, "event")}: ${tally}`),
    h(
      "ol",
      { id: `past-from-${offset}`, class: "lines scrolls" },
      events.map((event) => pastEvent(items, event)),
    ),
    total > EVENTS_A_PAGE &&
      h(
        "div",
        { class: "pages hint" },
        offset > 0 && turn("Newer", offset - EVENTS_A_PAGE),
        span("", `${offset + 1} to ${end}`),
        end < total && turn("Older", end),
      ),
  ];
}

function pastEvent(items, { row, verdict, event, timestamp }) {
  const facts = [event, timestamp?.slice(0, 10)].filter(Boolean).map((fact) => ` · ${fact}`);
  const text = span(
    "named",
    span("name clamp", items.name(row)),
    span("hint", span(`verdict ${verdict}`, verdict), facts),
  );
  return h(
    "li",
    {},
    button(text, () => go({ tab: null, item: items.id(row) })),
  );
}

export function sessionCard({ items }) {
  const hasLikes = state.view.has("like");
  return card(
    "session",
    "This session",
    hasLikes && button("Clear", () => go({ like: null }), { class: "link", "aria-label": "Clear the session" }),
    itemChips(items, "like"),
    !hasLikes && hint("Like items in the list, or find one here. Nothing is stored."),
    rowField(items, { id: "search", label: "Like an item", placeholder: "Name or id", picks: true, commit: like }),
  );
}

/** The items that a parameter of the view lists. */
export function itemChips(items, parameter) {
  const ids = state.view.getAll(parameter);
  const { value: rows, waiting } = ask(`rows of ${parameter}`, ids, (asked) => rowsOf("item", asked));
  const name = (id) =>
    rows?.has(id) ? items.name(rows.get(id)) : `Item ${id}${rows && !waiting ? " (not in this model)" : ""}`;
  return chips(
    `${parameter}-chips`,
    ids.map((id) => ({ text: name(id), remove: () => takeFrom(parameter, id) })),
  );
}
