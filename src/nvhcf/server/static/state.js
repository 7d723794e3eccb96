// The page's one state. Everything on the screen is drawn from it, and only the functions here change it.

const KEY_STORE = "nvhcf key";

export const state = {
  view: new URLSearchParams(), // the address: who is looking, their likes, the rules and the open item
  key: sessionStorage.getItem(KEY_STORE) ?? "",
  locked: false, // the server has refused the key
  model: null, // the version being served
  problems: [], // as the server's health check tells them
  outage: null, // why the server cannot be reached
  epoch: 0, // raised to ask everything again
  answers: new Map(),
  typing: null, // the field being typed in: { id, text, search, active }
  dialog: null, // { kind, busy, problem, ... }
  announcement: "", // for screen readers
  wide: true, // the open item fits beside the list
};

let listener = () => {};
let asked = new Set();

export function onChange(callback) {
  listener = callback;
}

export function change(changes = {}) {
  Object.assign(state, changes);
  listener();
}

export function changeDialog(changes) {
  if (state.dialog) change({ dialog: { ...state.dialog, ...changes } });
}

export function askAgain(changes = {}) {
  change({ ...changes, epoch: state.epoch + 1 });
}

export function useKey(key) {
  sessionStorage.setItem(KEY_STORE, key);
  askAgain({ key, locked: !key });
}

/** Change the view, as a step that Back undoes. A list sets a parameter several times, and null removes it. */
export function go(changes) {
  const view = viewWith(changes);
  if (String(view) === String(state.view)) return;
  history.pushState(null, "", `#${view}`);
  change({ view });
}

export function viewWith(changes) {
  const view = new URLSearchParams(state.view);
  for (const [name, values] of Object.entries(changes)) {
    view.delete(name);
    for (const value of [values ?? []].flat()) view.append(name, value);
  }
  view.sort();
  return view;
}

/** Take the view from the address. A key in it is kept apart, so that a copied link never holds one. */
export function readAddress() {
  const view = new URLSearchParams(location.hash.slice(1));
  if (view.has("key")) {
    useKey(view.get("key"));
    view.delete("key");
    history.replaceState(null, "", `#${view}`);
  }
  view.sort();
  change({ view, typing: null, dialog: null });
}

/** The parameters named `group.column`, by column. */
export function groupOf(group) {
  const own = [...state.view].filter(([name]) => name.startsWith(`${group}.`));
  return Object.fromEntries(own.map(([name, value]) => [name.slice(group.length + 1), value]));
}

/** The changes that replace a whole group with `values`. */
export function asGroup(group, values = {}) {
  const cleared = Object.keys(groupOf(group)).map((column) => [column, null]);
  return Object.fromEntries(
    [...cleared, ...Object.entries(values)].map(([column, value]) => [`${group}.${column}`, value]),
  );
}

export const addTo = (name, value) => go({ [name]: [...new Set([...state.view.getAll(name), String(value)])] });
export const takeFrom = (name, value) =>
  go({ [name]: state.view.getAll(name).filter((other) => other !== String(value)) });

/**
 * The server's answer to `question`, as { value, waiting, error }, for a part of the page that is being drawn.
 * `load` runs when the question, the model or the epoch has changed. The old value stays while the new one is
 * awaited, and goes if that fails, so an old answer never passes for the answer to a new question.
 */
export function ask(name, question, load) {
  asked.add(name);
  const signature = JSON.stringify([state.model, state.epoch, question]);
  const previous = state.answers.get(name);
  if (previous?.signature === signature) return previous;

  const answer = { signature, value: previous?.value, waiting: true };
  const isWanted = () => state.answers.get(name) === answer;
  const settle = (outcome) => {
    if (!isWanted()) return;
    state.answers.set(name, { signature, waiting: false, ...outcome });
    change();
  };
  state.answers.set(name, answer);
  load(question, { previous: previous?.value, isWanted }).then(
    (value) => settle({ value }),
    (error) => settle({ error }),
  );
  return answer;
}

/** `ask` for a question that changes with each key press. It waits for a pause in the typing. */
export function askSoon(name, question, load) {
  return ask(name, question, async (_, { isWanted }) => {
    await new Promise((resolve) => setTimeout(resolve, 120));
    return isWanted() ? load(question) : undefined;
  });
}

/** Call this after each drawing. */
export function forgetUnasked() {
  for (const name of state.answers.keys()) if (!asked.has(name)) state.answers.delete(name);
  asked = new Set();
}
