import { about, call, get, rows } from "./api.js";
import { $, Naming, asText, effect, el, field, fill, glide, interval, line, movement, percent, span, typedValue } from "./view.js";

const LENGTH = 12;
const SOURCES = {
  history: "From what they have liked",
  features: "From their profile alone",
  fallback: "Nothing is known of them yet, so this is a general list",
};

const state = { user: "", session: [], ranks: null, trail: [], chosen: null, added: new Set() };
let items, users;

/** Show a task's failure on the page. Of overlapping runs, only the latest gets past `fresh()`. */
function action(task, alert = "problem") {
  let runs = 0;
  return async (...args) => {
    const run = ++runs;
    $(alert).hidden = true;
    try {
      await task(() => run === runs, ...args);
    } catch (error) {
      Object.assign($(alert), { hidden: false, textContent: error.message });
    }
  };
}

const inputs = (id) => [...$(id).querySelectorAll("input, select")];
const values = (fields) => Object.fromEntries(fields.map((input) => [input.name, typedValue(input)]));

function person() {
  const edited = inputs("profile").filter((input) => input.value !== input.defaultValue);
  return { user_id: state.user || null, history: state.session.map((row) => row.item_id), features: values(edited) };
}

function rules() {
  const [diversity, popularity_penalty] = [$("diversity").valueAsNumber, $("popularity_penalty").valueAsNumber];
  return { where: values(inputs("filters").filter((select) => select.value)), diversity, popularity_penalty };
}

const showList = action(async (fresh) => {
  showSession();
  const answer = await call("POST", "recommend", { ...person(), ...rules(), k: LENGTH, details: true });
  const stored = await rows("items", answer.items.map((item) => item.item_id));
  if (!fresh()) return;
  const list = answer.items.map((item) => ({ ...item, id: String(item.item_id) })).filter(({ id }) => stored.has(id));
  const ends = list.flatMap(({ score, score_std }) => [score - score_std, score + score_std]);
  const scale = [Math.min(...ends), Math.max(...ends) + 1e-9];
  glide($("list"), list.map((item, rank) => listRow(item, stored.get(item.id), rank, scale)));
  state.ranks = new Map(list.map(({ id }, rank) => [id, rank]));
  $("empty").hidden = list.length > 0;
  $("heading").textContent = state.user ? `For user ${state.user}` : "For a new visitor";
  $("source").textContent = SOURCES[answer.source];
  showDoubt(list);
  const kept = state.added.has(state.chosen?.item_id) || state.ranks.has(String(state.chosen?.item_id));
  await showItem(kept ? state.chosen : stored.get(list[0]?.id));
});

function listRow({ id, score, score_std }, row, rank, scale) {
  const like = el(
    "button",
    { className: "like", title: "Add to the session", onclick: () => addToSession(row) },
    span("number hint", rank + 1),
    items.badge(row),
    span("", span("clip name", items.name(row)), span("clip hint", items.summary(row))),
    movement(state.ranks ? state.ranks.get(id) : rank, rank),
    interval(score, score_std, scale),
    span("number", score.toFixed(2), span("hint", ` ± ${score_std.toFixed(2)}`)),
  );
  const entry = el("li", {}, like, el("button", { className: "why", onclick: () => showItem(row) }, "Why?"));
  entry.dataset.key = id;
  return entry;
}

/** One bar for each length that the session has had. */
function showDoubt(list) {
  const mean = list.reduce((sum, item) => sum + item.score_std, 0) / list.length;
  state.trail = [...state.trail.slice(0, state.session.length), mean || 0];
  const highest = Math.max(...state.trail);
  fill("trail", state.trail.slice(-12).map((doubt) => el("i", { style: { height: percent(doubt / highest) } })));
  $("doubt").textContent = list.length ? `± ${mean.toFixed(2)}` : "–";
}

function showSession() {
  const without = (row) => () => setSession(state.session.filter((other) => other !== row));
  const chip = (row) => el("button", { title: "Take out", onclick: without(row) }, span("clip", items.name(row)));
  fill("session", state.session.map((row) => el("li", {}, chip(row))));
  $("no-session").hidden = state.session.length > 0;
  $("clear").hidden = state.session.length === 0;
}

function setSession(session) {
  state.session = session;
  return showList();
}

function addToSession(row) {
  $("search").value = "";
  fill("found", []);
  return setSession([...state.session.filter((other) => other.item_id !== row.item_id), row]);
}

const showItem = action(async (fresh, row) => {
  state.chosen = row;
  for (const entry of $("list").children) entry.classList.toggle("chosen", entry.dataset.key === String(row?.item_id));
  if (!row) return void ($("detail").hidden = true);
  const [explained, similar, audience] = await Promise.all([
    call("POST", "explain", { ...person(), item_id: row.item_id }),
    get(about("items", row.item_id, "similar"), { k: 5 }),
    get(about("items", row.item_id, "audience"), { k: 5 }),
  ]);
  const strongest = explained.reasons.toSorted((a, b) => Math.abs(b.effect) - Math.abs(a.effect)).slice(0, 8);
  const reasons = strongest.sort((a, b) => b.effect - a.effect);
  const liked = reasons.filter(({ kind }) => kind === "history").map(({ name }) => name);
  const [named, people] = await Promise.all([
    rows("items", [...liked, ...similar.items.map((item) => item.item_id)]),
    rows("users", audience.users.map((user) => user.user_id)),
  ]);
  if (!fresh()) return;

  const item = (id) => named.get(String(id)) ?? { item_id: id };
  const cause = ({ kind, name }) =>
    kind === "history" ? `Liked ${items.name(item(name))}` : (kind === "item" ? "Its " : "") + name.replace("=", ": ");
  const fact = (name, value) => el("div", { title: value }, el("dt", {}, name), el("dd", { className: "clip" }, value));
  const facts = [["id", row.item_id], ...items.others.map(({ name }) => [name, row[name]])];
  const largest = Math.max(...reasons.map((reason) => Math.abs(reason.effect)));
  $("detail-name").textContent = items.name(row);
  fill("facts", facts.filter(([, value]) => asText(value)).map(([name, value]) => fact(name, asText(value))));
  fill("reasons", reasons.map((reason) => effect(cause(reason), reason.effect, largest)));
  if (!reasons.length) fill("reasons", [el("li", { className: "hint" }, "Nothing personal: no likes or profile to go by.")]);
  fill("similar", similar.items.map(({ item_id }) => itemLine(item(item_id), showItem)));
  fill("audience", [...people.values()].map((user) => line(users.name(user), users.summary(user), () => showUser(user.user_id))));
  $("remove").hidden = !state.added.has(row.item_id);
  $("remove").onclick = () => removeItem(row.item_id);
  $("detail").hidden = false;
});

function itemLine(row, onclick) {
  return line(items.name(row), asText(row[items.categories[0]?.name]), () => onclick(row));
}

const showUser = action(async (fresh, id) => {
  const user = String(id).trim();
  const [row = {}] = (await rows("users", user ? [user] : [])).values();
  const { events } = user ? await get(about("users", user, "events"), { k: 4 }) : { events: [] };
  const past = await rows("items", events.map((event) => event.item_id));
  if (!fresh()) return;
  Object.assign(state, { user, session: [], ranks: null, trail: [] });
  $("user").value = user;
  fill("profile", users.columns.map((column) => field(column, "user", { defaultValue: asText(row[column.name]) })));
  fill("past-items", [...past.values()].map((item) => itemLine(item, showItem)));
  $("past").hidden = past.size === 0;
  await showList();
});

const suggestUsers = action(async (fresh) => {
  const found = await get("users", { search: $("user").value, k: 8 });
  if (fresh()) fill("users", found.users.map((row) => el("option", { value: row.user_id, label: users.summary(row) })));
});

const findItems = action(async (fresh) => {
  const search = $("search").value.trim();
  const found = search ? (await get("items", { search, k: 6 })).items : [];
  if (fresh()) fill("found", found.map((row) => itemLine(row, addToSession)));
});

function openNewItem() {
  const id = field({ name: "item_id", type: "id" }, "new", { required: true });
  const columns = items.columns.toSorted((a, b) => (b.name === items.title) - (a.name === items.title));
  fill("new-fields", [id, ...columns.map((column) => field(column, "new"))]);
  $("new-problem").hidden = true;
  $("new").showModal();
}

const addItem = action(async () => {
  const given = values(inputs("new-fields").filter((input) => input.value.trim()));
  if ((await rows("items", [given.item_id])).size) throw new Error(`There is an item ${given.item_id} already.`);
  await call("PUT", "items", { items: [given] });
  const [row] = (await rows("items", [given.item_id])).values();
  state.added.add(row.item_id);
  state.chosen = row;
  $("new").close();
  await Promise.all([showCounts(), showList()]);
}, "new-problem");

const removeItem = action(async (_, id) => {
  if (!state.added.has(id)) return; // a double click's second half
  await call("DELETE", `items?${new URLSearchParams({ id })}`);
  state.added.delete(id);
  await Promise.all([showCounts(), setSession(state.session.filter((row) => row.item_id !== id))]);
});

async function showCounts() {
  const model = await get("about");
  const counts = ["users", "items"].map((side) => `${model[side].count.toLocaleString("en")} ${side}`);
  $("about").textContent = [...counts, `model ${model.model}`].join(" · ");
  return model;
}

const start = action(async () => {
  const model = await showCounts();
  items = new Naming(model.items, "item_id");
  users = new Naming(model.users, "user_id");
  const choice = ({ name, values }) => el("select", { name }, new Option("any", ""), ...values.map((value) => new Option(value, value)));
  fill("filters", items.categories.slice(0, 3).map((column) => el("label", {}, column.name, choice(column))));

  $("who").onsubmit = (event) => (event.preventDefault(), showUser($("user").value));
  $("new-form").onsubmit = (event) => (event.preventDefault(), addItem());
  $("user").oninput = $("user").onfocus = suggestUsers;
  $("search").oninput = findItems;
  for (const id of ["profile", "filters", "diversity", "popularity_penalty"]) $(id).onchange = showList;
  $("clear").onclick = () => setSession([]);
  $("open-new").onclick = openNewItem;
  $("cancel-new").onclick = () => $("new").close();
  await showUser("");
});

start();
