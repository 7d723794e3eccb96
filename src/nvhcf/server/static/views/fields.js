// Text fields. What is being typed lives in the state, so drawing the page again never loses it.

import { h } from "../dom.js";
import { get } from "../server.js";
import { askSoon, change, state } from "../state.js";
import { asText, counted } from "../table.js";
import { span } from "./parts.js";

const SUGGESTIONS = 8;
const LONGEST_SEARCH = 200;

/**
 * A labelled field that hands its text to `commit` on Enter or on leaving it, or at each key if it is `live`.
 * `suggest(text)` gives options as { value, text, detail }. In a field that `picks`, only an option can be committed.
 */
export function field(spec) {
  const { id, label, value = "", placeholder, inputmode, note, problem, suggest } = spec;
  const typing = state.typing?.id === id ? state.typing : null;
  const isOpen = Boolean(suggest && typing && typing.search !== null);
  const found = isOpen ? askSoon(`options ${id}`, typing.search.slice(0, LONGEST_SEARCH), suggest) : null;
  const options = found?.value ?? [];
  const input = h("input", {
    id,
    type: "text",
    value: typing?.text ?? value,
    placeholder,
    inputmode,
    autocomplete: "off",
    "aria-invalid": problem ? "true" : null,
    "aria-describedby": `${id}-note`,
    ...(suggest && comboboxProps(id, options, typing)),
    oninput: ({ target }) => type(spec, target.value),
    onclick: () => suggest && !isOpen && openOptions(spec),
    onblur: () => finish(spec),
    onkeydown: (event) => press(spec, event, options),
  });
  return h(
    "div",
    { class: "field" },
    h("label", { for: id }, label),
    h("div", {}, input, found && optionList(spec, found, typing)),
    h("p", { id: `${id}-note`, class: problem ? "problem" : "warning", "aria-live": "polite" }, problem ?? note),
  );
}

/** A field that finds a row of `table` and hands on its id. */
export function rowField(table, spec) {
  const suggest = async (search) => {
    const rows = (await get(`${table.side}s`, { search, k: SUGGESTIONS }))[`${table.side}s`];
    return rows.map((row) => ({ value: table.id(row), text: table.name(row), detail: table.summary(row) }));
  };
  return field({ suggest, ...spec });
}

/** A field for a column's value, with what the model made of it: its `reading`. */
export function valueField(table, column, { reading, ...spec }) {
  const suggest = { category: suggestValues(table, column), tags: suggestLastTag(table, column) }[column.type];
  const examples = { tags: ["one", "two"].join(column.separators?.[0] ?? ","), date: "2024-01-31", flag: "yes or no" };
  return field({
    label: column.name,
    placeholder: examples[column.type],
    inputmode: column.type === "number" ? "decimal" : null,
    suggest,
    problem: reading?.problem,
    note: reading && describeReading(column, reading, spec.value),
    ...spec,
  });
}

export function suggestValues(table, column) {
  return async (search) => {
    const found = await get("explorer/values", { side: table.side, column: column.name, search, k: SUGGESTIONS });
    return found.map(({ value, count }) => ({ value, text: value, detail: counted(count, table.side) }));
  };
}

export function describeUnknown(unknown) {
  return `The model has learned nothing about ${unknown.map((part) => `“${part}”`).join(", ")}.`;
}

function describeReading(column, { value, unknown }, typed) {
  if (unknown.length) return describeUnknown(unknown);
  const isRespelt = ["number", "date"].includes(column.type) && asText(value) !== typed.trim();
  return isRespelt ? `Read as ${asText(value) || "missing"}.` : null;
}

function suggestLastTag(table, column) {
  return async (text) => {
    const start = 1 + Math.max(-1, ...[...column.separators].map((mark) => text.lastIndexOf(mark)));
    const options = await suggestValues(table, column)(text.slice(start));
    return options.map((option) => ({ ...option, value: text.slice(0, start) + option.value }));
  };
}

function comboboxProps(id, options, typing) {
  return {
    role: "combobox",
    "aria-autocomplete": "list",
    "aria-expanded": String(options.length > 0),
    "aria-controls": options.length > 0 && `${id}-options`,
    "aria-activedescendant": typing?.active in options && `${id}-option-${typing.active}`,
  };
}

function optionList(spec, { value: options = [], waiting, error }, typing) {
  const option = ({ value, text, detail }, position) => {
    const isActive = position === typing.active;
    const props = { id: `${spec.id}-option-${position}`, role: "option", "aria-selected": String(isActive) };
    return h(
      "li",
      { ...props, onclick: () => choose(spec, value) },
      span("name clamp", text),
      span("hint clamp", detail),
    );
  };
  const absence = error?.message ?? (waiting ? "Searching…" : `Nothing matches “${typing.search.trim()}”.`);
  const listProps = { id: `${spec.id}-options`, role: "listbox", "aria-label": spec.label };
  return h(
    "div",
    { class: "options", "aria-busy": String(waiting), onmousedown: (event) => event.preventDefault() }, // keeps the focus
    options.length > 0 && h("ul", listProps, options.map(option)),
    h("p", { class: "hint", role: "status" }, options.length === 0 && absence),
  );
}

function type({ id, live, commit }, text) {
  change({ typing: { id, text, search: text, active: -1 } });
  if (live) commit(text);
}

function openOptions({ id, value = "" }) {
  change({ typing: { id, text: state.typing?.id === id ? state.typing.text : value, search: "", active: -1 } });
}

function choose({ commit }, value) {
  change({ typing: null });
  commit(value);
}

function finish(spec) {
  if (state.typing?.id !== spec.id) return;
  const { text } = state.typing;
  change({ typing: null });
  if (!spec.picks && text !== (spec.value ?? "")) spec.commit(text.trim());
}

function press(spec, event, options) {
  if (event.isComposing) return;
  const typing = state.typing?.id === spec.id ? state.typing : null;
  const isOpen = Boolean(spec.suggest && typing && typing.search !== null);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step && spec.suggest) {
    event.preventDefault();
    if (!isOpen) openOptions(spec);
    else if (options.length) change({ typing: { ...typing, active: nextOption(typing.active, step, options.length) } });
  } else if (event.key === "Escape" && isOpen) {
    event.preventDefault(); // or a dialog would close too
    change({ typing: { ...typing, search: null, active: -1 } });
  } else if (event.key === "Enter" && typing?.active in options) {
    event.preventDefault();
    choose(spec, options[typing.active].value);
  } else if (event.key === "Enter" && spec.picks) {
    if (typing?.text.trim()) chooseBest(spec, typing);
  } else if (event.key === "Enter") {
    finish(spec);
  }
}

function nextOption(active, step, count) {
  return active < 0 && step < 0 ? count - 1 : (active + step + count) % count;
}

/** The options on the screen may still be those of the text before the last key. Their list tells of a failure. */
async function chooseBest(spec, typing) {
  const [best] = await spec.suggest(typing.text).catch(() => []);
  if (best && state.typing === typing) choose(spec, best.value);
}
