// The rules on the list: a condition on any column, and two sliders.

import { h } from "../dom.js";
import { OPERATORS, SLIDERS } from "../questions.js";
import { get } from "../server.js";
import { addTo, ask, go, state, takeFrom } from "../state.js";
import { counted } from "../table.js";
import { field, suggestValues } from "./fields.js";
import { button, card, chips, hint } from "./parts.js";

const COLUMNS_IN_VIEW = 4;
const BY_USE = ["category", "tags", "number", "flag", "date", "text"];
const YES_OR_NO = ["yes", "no"].map((value) => ({ value, text: value }));

export function rulesCard({ items }) {
  const columns = items.details.toSorted((a, b) => BY_USE.indexOf(a.type) - BY_USE.indexOf(b.type));
  const fields = columns.map((column, position) => ruleFields(items, column, `rule-${position}`));
  const more = fields.slice(COLUMNS_IN_VIEW);
  const conditions = [...state.view].filter(([name]) => isCondition(name));
  const inUse = () => [...state.view.keys()].filter(isRule);
  const placements = ask("placements", null, () => get("placements"));
  const clear = () => go(Object.fromEntries(inUse().map((name) => [name, null])));
  return card(
    "rules",
    "Rules",
    inUse().length > 0 && button("Clear", clear, { class: "link", "aria-label": "Clear the rules" }),
    chips("conditions", conditions.map(conditionChip)),
    h("div", {}, fields.slice(0, COLUMNS_IN_VIEW)),
    more.length > 0 && h("details", {}, h("summary", {}, counted(more.length, "more column")), more),
    Object.entries(SLIDERS).map(slider),
    hint(describeRules("On this server every list", placements.value?.always)),
  );
}

/** Standing rules from the server's placements file, in a sentence. */
export function describeRules(subject, rules = {}) {
  const texts = Object.entries(rules).map(([name, value]) => `${name} = ${JSON.stringify(value)}`);
  return texts.length > 0 && `${subject} has ${counted(texts.length, "rule")}: ${texts.join("; ")}. `;
}

function isRule(parameter) {
  return isCondition(parameter) || Object.hasOwn(SLIDERS, parameter);
}

function isCondition(parameter) {
  return Object.hasOwn(OPERATORS, parameter.split(".")[0]);
}

/** A chip also takes out a rule on a column that the model no longer has. */
function conditionChip([name, value]) {
  const [parameter, ...column] = name.split(".");
  return { text: `${column.join(".")} ${parameter} ${value}`, remove: () => takeFrom(name, value) };
}

function ruleFields(items, column, id) {
  if (column.type === "number" || column.type === "date") {
    return h(
      "div",
      { class: "range" },
      ["from", "to"].map((end) => typedRule(column, end, `${id}-${end}`)),
    );
  }
  if (column.type === "text") return typedRule(column, "contains", id);
  const matchFlag = async (text) => YES_OR_NO.filter(({ value }) => value.startsWith(text.trim().toLowerCase()));
  const suggest = column.type === "flag" ? matchFlag : suggestValues(items, column);
  const commit = (value) => addTo(`is.${column.name}`, value);
  const placeholder = state.view.has(`is.${column.name}`) ? "or…" : "any";
  return field({ id, label: column.name, placeholder, picks: true, suggest, commit });
}

function typedRule(column, test, id) {
  const parameter = `${test}.${column.name}`;
  return field({
    id,
    label: `${column.name} ${test}`,
    value: state.view.get(parameter) ?? "",
    inputmode: column.type === "number" ? "decimal" : null,
    placeholder: column.type === "date" ? "2024-01-31" : null,
    commit: (text) => go({ [parameter]: text || null }),
  });
}

function slider([name, label]) {
  const onchange = ({ target }) => go({ [name]: target.valueAsNumber || null });
  const range = { type: "range", min: 0, max: name === "diversity" ? 0.9 : 1, step: 0.1 };
  const input = h("input", { id: name, ...range, value: state.view.get(name) ?? "0", onchange });
  return h("div", { class: "field" }, h("label", { for: name }, label), input);
}
