// Each placement as the site would fill it, for whoever is looking, on a product page and with a basket.

import { h } from "../dom.js";
import { personBody, viewedPerson } from "../questions.js";
import { get, post, rowsOf, withRows } from "../server.js";
import { addTo, ask, askAgain, change, go, state } from "../state.js";
import { rowField } from "./fields.js";
import { awaited, button, card, hint, named, thumbnail, warning } from "./parts.js";
import { itemChips } from "./person.js";
import { askForResults, describeTotals } from "./results.js";
import { describeRules } from "./rules.js";

const CANDIDATES = 12;
const PREVIEWS = "Previews are not recorded, and never show a control group's list. ";
const PAGES = [
  { id: "product-page", title: "Product page", needs: "item_id" },
  { id: "basket-page", title: "Basket", needs: "basket" },
  { id: "other-pages", title: "On any page", needs: null },
  { id: "reordered", title: `Reordering the ${CANDIDATES} most liked items`, needs: "items" },
];

export function shoppingCard({ items }) {
  const search = { placeholder: "Name or id", picks: true };
  return card(
    "shopping",
    "Product and basket",
    state.view.has("basket") &&
      button("Clear", () => go({ basket: null }), { class: "link", "aria-label": "Clear the basket" }),
    itemChips(items, "basket"),
    rowField(items, { ...search, id: "basket-search", label: "Basket", commit: (id) => addTo("basket", id) }),
    rowField(items, { ...search, id: "product-search", label: "Product", commit: (product) => go({ product }) }),
  );
}

export function placementCards({ items }) {
  const site = ask("site", state.view.get("product"), loadSite);
  return awaited(site, (value) => [
    h(
      "div",
      { class: "card notice" },
      hint(PREVIEWS, describeRules("Every list", value.always)),
      button("Refresh", () => askAgain()),
    ),
    ...PAGES.map((page) => pageCard(items, page, value)),
  ]);
}

/** Until a product is chosen, the most liked one stands on the product page. */
async function loadSite(productId) {
  const [{ placements, always }, popular] = await Promise.all([get("placements"), get("items", { k: CANDIDATES })]);
  const [product] = productId ? (await rowsOf("item", [productId])).values() : popular.items;
  return { placements, always, product, candidates: popular.items.map(({ item_id }) => item_id) };
}

function pageCard(items, { id, title, needs }, { placements, product, candidates }) {
  const own = placements.filter((placement) => placement.needs === needs);
  if (!own.length) return null;
  const basket = state.view.getAll("basket");
  if (needs === "item_id" && !product) return card(id, title, null, warning("This model does not have that product."));
  if (needs === "basket" && !basket.length)
    return card(id, title, null, hint("Add an item to the basket to see what completes it."));
  const given = { item_id: product?.item_id, basket, items: candidates };
  const context = needs ? { [needs]: given[needs] } : {};
  const shown = needs === "item_id" && h("div", { id: "product" }, tile(items, product));
  return card(
    id,
    title,
    null,
    shown,
    own.map((placement) => preview(items, placement, context)),
  );
}

function preview(items, { name, kind, rules, control }, context) {
  const answer = ask(`placement ${name}`, { name, context, person: viewedPerson() }, loadPreview);
  const tiles = (entries) =>
    entries.length
      ? h(
          "ol",
          { class: "tiles" },
          entries.map(({ row }) => h("li", {}, tile(items, row))),
        )
      : hint("This list is empty.");
  const experiment = control && `${Math.round(100 * control.share)}% of users get “${control.kind}” instead. `;
  return h(
    "div",
    { class: "placement", "data-name": name },
    h("h3", { class: "title" }, name),
    hint(
      `The kind is “${kind}”. `,
      describeRules("It", rules),
      experiment,
      describeTotals(askForResults().value, name),
    ),
    awaited(answer, tiles),
  );
}

async function loadPreview({ name, context, person }) {
  const body = { ...(await personBody(person)), ...context, preview: true };
  return withRows((await post(`placements/${encodeURIComponent(name)}`, body)).items);
}

function tile(items, row) {
  const id = items.id(row);
  const name = items.name(row);
  const add = () => {
    addTo("basket", id);
    change({ announcement: `Added ${name} to the basket.` });
  };
  const open = () => {
    go({ product: id });
    document.getElementById("product-page")?.focus();
  };
  return h(
    "div",
    { class: "tile" },
    thumbnail(items, row),
    button(named(items, row), open, { class: "open" }),
    button("+ Basket", add, { "aria-label": `+ Basket: ${name}` }),
  );
}
