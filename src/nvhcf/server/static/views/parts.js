// Small pieces that several parts of the page share.

import { h } from "../dom.js";
import { retry } from "../server.js";

export const span = (className, ...children) => h("span", { class: className }, ...children);
export const hint = (...children) => h("p", { class: "hint" }, ...children);
export const warning = (...children) => h("p", { class: "warning" }, ...children);
export const percent = (share) => `${100 * share}%`;

export function button(text, onclick, props = {}) {
  return h("button", { type: "button", onclick, ...props }, text);
}

export function card(id, title, action, ...children) {
  const heading = h("div", { class: "heading" }, h("h2", { id: `${id}-title` }, title), action);
  return h("section", { id, class: "card", tabindex: -1, "aria-labelledby": `${id}-title` }, heading, ...children);
}

/** What `show` makes of an answer's value. It fades while a newer one is awaited, and a failure takes its place. */
export function awaited({ value, waiting, error }, show) {
  return h(
    "div",
    { class: "awaited", "aria-busy": String(waiting) },
    waiting && span("waiting", value === undefined ? "Loading…" : "Updating…"),
    error && h("div", { class: "failure", role: "alert" }, h("p", {}, error.message), button("Try again", retry)),
    value !== undefined && h("div", { class: "answer" }, show(value)),
  );
}

/** Things that a click takes out. Each is { text, remove }. */
export function chips(id, entries) {
  const chip = ({ text, remove }) => button(span("clamp", text), remove, { "aria-label": `Take out ${text}` });
  return h(
    "ul",
    { id, class: "chips" },
    entries.map((entry) => h("li", {}, chip(entry))),
  );
}

/** The item's picture, or else a badge in the colour of its broadest category, so that a list's mix shows. */
export function thumbnail(items, row) {
  const picture = items.pictureOf(row);
  if (picture)
    return h("img", { class: "badge", alt: "", referrerpolicy: "no-referrer", loading: "lazy", src: picture });
  const column = items.broadest;
  const hue = column ? 20 + (360 * column.values.indexOf(row[column.name])) / column.values.length : 270;
  const letters = [...String(row[column?.name] ?? row[items.title] ?? items.id(row))].slice(0, 3).join("");
  return h("span", { class: "badge", style: `--hue: ${hue}`, "aria-hidden": "true" }, letters);
}

export function named(table, row) {
  const name = table.name(row);
  return span("named", h("span", { class: "name clamp", title: name }, name), span("hint clamp", table.summary(row)));
}

export function table(label, headings, rows) {
  const head = h(
    "tr",
    {},
    headings.map((text) => h("th", { scope: "col" }, text)),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      {},
      cells.map((cell, column) => h("td", { "data-heading": headings[column] }, cell)),
    ),
  );
  const content = h("table", {}, h("thead", {}, head), h("tbody", {}, body));
  return h("div", { class: "scrolls", tabindex: 0, role: "group", "aria-label": label }, content);
}
