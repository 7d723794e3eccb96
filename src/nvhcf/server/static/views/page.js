// The whole page, as a function of the state.

import { h } from "../dom.js";
import { get, retry } from "../server.js";
import { ask, go, state, useKey, viewWith } from "../state.js";
import { Table, counted } from "../table.js";
import { editingDialogs, openEditor } from "./editing.js";
import { itemPanel, trialNotice } from "./item.js";
import { askForList, listCard } from "./list.js";
import { awaited, button, hint, span } from "./parts.js";
import { personCard, sessionCard } from "./person.js";
import { placementCards, shoppingCard } from "./placements.js";
import { resultCards } from "./results.js";
import { rulesCard } from "./rules.js";

const TABS = {
  list: { title: "List", draw: listTab },
  placements: { title: "Placements", draw: placementsTab },
  results: { title: "Results", draw: () => [h("div", { id: "results-tab", class: "column" }, resultCards())] },
};

export function page() {
  const answer = state.model && !state.locked ? ask("shop", null, loadShop) : { waiting: !state.outage };
  const shop = answer.value;
  const tab = Object.hasOwn(TABS, state.view.get("tab")) ? state.view.get("tab") : "list";
  const content = state.locked ? [keyForm()] : shop ? TABS[tab].draw(shop) : [awaited(answer)];
  return [
    header(shop, tab),
    notices(),
    h("main", { class: shop ? tab : "alone", tabindex: -1 }, content),
    shop && editingDialogs(shop),
    h("p", { class: "unseen", role: "status" }, state.announcement),
  ];
}

/** What the model holds, and what this key may do with it. */
async function loadShop() {
  const { may_write: mayWrite, picture_origins: origins } = await get("explorer/access");
  const about = await get("about");
  const [users, items] = ["user", "item"].map((side) => new Table(side, about[`${side}s`], origins));
  return { users, items, mayWrite, model: about.model };
}

function listTab(shop) {
  const list = askForList();
  const controls = h("div", { class: "column" }, personCard(shop), sessionCard(shop), rulesCard(shop));
  return [
    controls,
    h("div", { id: "list-tab", class: "column" }, trialNotice(shop), listCard(shop, list)),
    itemPanel(shop, list),
  ];
}

function placementsTab(shop) {
  const controls = h("div", { class: "column" }, personCard(shop), sessionCard(shop), shoppingCard(shop));
  return [controls, h("div", { id: "placements-tab", class: "column" }, placementCards(shop))];
}

function header(shop, current) {
  const link = ([tab, { title }]) => {
    const changes = { tab: tab === "list" ? null : tab };
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault(); // the link's address lacks what was typed just before the click
      go(changes);
    };
    return h("a", { href: `#${viewWith(changes)}`, onclick, "aria-current": tab === current && "page" }, title);
  };
  const sizes = shop && [counted(shop.users.count, "user"), counted(shop.items.count, "item"), `model ${shop.model}`];
  return h(
    "header",
    {},
    h("h1", {}, "nvhcf ", span("light", "explorer")),
    h("nav", { "aria-label": "Views" }, Object.entries(TABS).map(link), h("a", { href: "docs" }, "API")),
    h("p", { id: "about" }, sizes?.join(" · ")),
    shop &&
      !shop.mayWrite &&
      h(
        "p",
        { id: "read-only" },
        "This key only reads. ",
        button("Use another", () => useKey(""), { class: "link" }),
      ),
    shop && button("Try a new item", () => openEditor(), { class: "primary" }),
  );
}

/** They stay at the top of the window, wherever the page is scrolled to. */
function notices() {
  const outage = `${state.outage} What is shown may be out of date. The page keeps trying.`;
  return h(
    "div",
    { id: "notices", role: "alert" },
    state.outage && h("div", { class: "failure" }, h("p", {}, outage), button("Try now", retry)),
    state.problems.map((problem) => h("p", { class: "warning" }, `The server reports: ${problem}`)),
  );
}

function keyForm() {
  const onsubmit = (event) => {
    event.preventDefault();
    useKey(event.target.elements.key.value.trim());
  };
  const input = h("input", {
    id: "key",
    type: "password",
    autocomplete: "off",
    required: true,
    autofocus: true,
    "aria-describedby": "key-note",
  });
  return h(
    "form",
    { id: "unlock", class: "card", onsubmit },
    h("h2", { class: "title" }, "This server needs a key"),
    hint("Open the link that nvhcf serve printed, or enter the key. This tab keeps it until it is closed."),
    h("div", { class: "field" }, h("label", { for: "key" }, "API key"), input),
    h("p", { id: "key-note", class: "problem", role: "alert" }, state.key && "The server does not accept that key."),
    h("div", { class: "actions" }, h("button", { class: "primary" }, "Continue")),
  );
}
