// The dialogs that try, save and remove an item. Only the last two write, each to the one item that it names.

import { h } from "../dom.js";
import { readValues, readable } from "../questions.js";
import { call, rowsOf } from "../server.js";
import { asGroup, ask, askAgain, askSoon, change, changeDialog, go, state } from "../state.js";
import { asText, asTyped } from "../table.js";
import { field, valueField } from "./fields.js";
import { readingNote, withoutTrial } from "./item.js";
import { awaited, button, hint } from "./parts.js";

/** `values` are those that differ from the stored item's, as typed. A new item has no id. */
export const openEditor = (id = "", values = {}) => change({ dialog: { kind: "editor", id, values } });
export const openSaving = ({ id, values }) => change({ dialog: { kind: "saving", id, values, typedId: "" } });
export const openRemoval = (id, name) => change({ dialog: { kind: "removal", id, name, typedId: "" } });

const close = () => change({ dialog: null, typing: null });

export function editingDialogs(shop) {
  const dialog = ([kind, form]) => {
    const isShown = state.dialog?.kind === kind;
    const props = { id: kind, class: "card", "aria-labelledby": isShown && `${kind}-title`, "data-shown": isShown };
    return h("dialog", { ...props, onclose: isShown && close }, isShown && form(shop, state.dialog));
  };
  return h("div", {}, Object.entries({ editor: editorForm, saving: savingForm, removal: removalForm }).map(dialog));
}

/** A form whose `task` runs once however often it is submitted. It closes if the task succeeds. */
function taskForm({ title, verb, task }, ...children) {
  const { kind, busy, problem } = state.dialog;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (state.dialog.busy) return;
    changeDialog({ busy: true, problem: null });
    try {
      await task(state.dialog);
      if (state.dialog?.busy) close();
    } catch (error) {
      if (state.dialog?.busy) changeDialog({ busy: false, problem: error.message });
    }
  };
  return h(
    "form",
    { onsubmit },
    h("h2", { id: `${kind}-title`, class: "title" }, title),
    ...children,
    h("p", { class: "problem", role: "alert" }, problem),
    h(
      "div",
      { class: "actions" },
      button(busy ? "Close" : "Cancel", close),
      h("button", { class: "primary" }, busy ? "Working…" : verb),
    ),
  );
}

function editorForm({ items }, { id, values }) {
  const stored = ask("edited row", id, async () => [...(await rowsOf("item", [id])).values()][0] ?? {});
  const readings = askSoon("edited values", { side: "item", values }, readValues);
  const columnField = (row) => (column, position) => {
    const original = asTyped(row[column.name], column);
    const commit = (text) => {
      const { [column.name]: _, ...others } = state.dialog.values;
      changeDialog({ values: text === original ? others : { ...others, [column.name]: text } });
    };
    const reading = readings.waiting ? undefined : readings.value?.[column.name];
    const value = values[column.name] ?? original;
    return valueField(items, column, { id: `edit-${position}`, value, commit, live: true, reading });
  };
  const fields = (row) => items.columns.map(columnField(row));
  return taskForm(
    { title: id ? `Try other values for item ${id}` : "Try a new item", verb: "Try it", task: startTrial },
    hint("See where it would rank and who would get it. Nothing is stored."),
    id ? awaited(stored, fields) : h("div", {}, fields({})),
  );
}

async function startTrial({ id, values }) {
  await readAll(values);
  go({ tab: null, item: null, show: "trial", trial: id, ...asGroup("try", values) });
}

/** The values as the model reads them. One that it cannot read stops the task. */
async function readAll(values) {
  const readings = await readValues({ side: "item", values });
  const unread = Object.keys(readings).filter((column) => readings[column].problem);
  if (unread.length) throw new Error(`Correct ${unread.join(" and ")} first.`);
  return readable(readings);
}

function savingForm(_, { id, values, typedId }) {
  const readings = ask("saved values", { side: "item", values }, readValues);
  const fact = ([column, { value }]) => h("div", {}, h("dt", {}, column), h("dd", {}, asText(value) || "(none)"));
  const summary = (read) => [
    h("dl", { class: "facts" }, Object.entries(read).map(fact)),
    ...Object.entries(read).map(readingNote),
  ];
  return taskForm(
    {
      title: id ? `Change item ${id} in the live catalogue?` : "Add this item to the live catalogue?",
      verb: "Save",
      task: save,
    },
    hint(
      "Customers' lists follow at once. These values outlast a retrain, and override the catalogue file's for this id.",
    ),
    awaited(readings, summary),
    !id && idField("Its id in your shop", typedId),
  );
}

async function save({ id, values, typedId }) {
  const item_id = id || typedId.trim();
  if (!item_id) throw new Error("Give the item an id.");
  const read = await readAll(values);
  const exists = (await rowsOf("item", [item_id])).size > 0;
  if (exists && !id) throw new Error(`There is an item ${item_id} already. Choose another id.`);
  if (id && !exists) throw new Error(`Item ${id} is no longer in the catalogue.`);
  await call("PUT", "items", { items: [{ ...read, item_id }] });
  go({ ...withoutTrial(), show: null, item: item_id });
  askAgain({ announcement: `Saved item ${item_id}.` });
}

function removalForm(_, { id, name, typedId }) {
  return taskForm(
    { title: `Remove ${name}?`, verb: "Remove", task: remove },
    hint("It leaves every customer's list at once, and stays out of later models until it is saved again."),
    idField(`Type its id, ${id}`, typedId),
  );
}

async function remove({ id, name, typedId }) {
  if (typedId.trim() !== id.trim()) throw new Error(`Type ${id} to remove this item.`);
  await call("DELETE", `items?${new URLSearchParams({ id })}`);
  go({ item: null, like: state.view.getAll("like").filter((other) => other !== id) });
  askAgain({ announcement: `Removed ${name}.` });
}

function idField(label, value) {
  return field({ id: "item-id", label, value, live: true, commit: (typedId) => changeDialog({ typedId }) });
}
