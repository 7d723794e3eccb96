// Pieces of the page. A shop's text only ever becomes a text node, never markup.

export const $ = (id) => document.getElementById(id);

export function el(tag, { style = {}, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  element.append(...children);
  return element;
}

export const span = (className, ...children) => el("span", { className }, ...children);
export const fill = (id, children) => $(id).replaceChildren(...children);
export const percent = (share) => `${100 * share}%`;
export const asText = (value) => (Array.isArray(value) ? value.join(", ") : String(value ?? ""));

/** How to call and describe the rows of a table, going by its columns. */
export class Naming {
  constructor({ columns, title }, key) {
    this.key = key;
    this.title = title ?? columns.find(({ type }) => type === "text")?.name;
    this.columns = columns.filter(({ type }) => type !== "vector");
    this.others = this.columns.filter(({ name }) => name !== this.title);
    this.categories = this.others.filter(({ values }) => values.length);
    this.categories.sort((a, b) => a.values.length - b.values.length); // the broadest first
  }

  name(row) {
    return asText(row[this.title]) || `${this.key === "item_id" ? "Item" : "User"} ${row[this.key]}`;
  }

  summary(row) {
    const brief = this.others.filter(({ type }) => type === "category" || type === "number");
    const shown = (brief.length ? brief : this.others).map(({ name }) => asText(row[name]));
    return shown.filter(Boolean).slice(0, 3).join(" · ");
  }

  /** Coloured by the broadest category, so that a list's mix shows at a glance. */
  badge(row) {
    const [column] = this.categories;
    const hue = column ? 20 + (360 * column.values.indexOf(row[column.name])) / column.values.length : 270;
    const letters = [...asText(row[column?.name] ?? row[this.title] ?? row[this.key])].slice(0, 3).join("");
    return el("span", { className: "badge", style: { "--hue": hue }, ariaHidden: "true" }, letters);
  }
}

/** A labelled input for a column. It suggests the column's values and takes any. */
export function field({ name, type, values = [] }, prefix, properties = {}) {
  const input = el("input", { name, autocomplete: "off", ...properties });
  if (type === "number") Object.assign(input, { type: "number", step: "any" });
  if (type === "tags") input.placeholder = "one, two";
  input.dataset.type = type;
  const options = el("datalist", { id: `${prefix}-${name}` }, ...values.map((value) => el("option", { value })));
  input.setAttribute("list", options.id);
  return el("label", {}, name, input, options);
}

export function typedValue({ value, dataset }) {
  if (!value.trim()) return null;
  if (dataset.type === "number") return Number(value);
  return dataset.type === "tags" ? value.split(",").map((tag) => tag.trim()) : value;
}

export function line(name, detail, onclick) {
  return el("li", {}, el("button", { onclick, title: name }, span("clip", name), span("hint clip", detail)));
}

export function interval(score, std, [low, high]) {
  const style = { left: percent((score - std - low) / (high - low)), width: percent((2 * std) / (high - low)) };
  return span("track", el("i", { style }));
}

export function movement(from, to) {
  if (from === undefined) return span("number up", "new");
  return from === to ? span("") : span(`number ${from > to ? "up" : "down"}`, `${from > to ? "↑" : "↓"}${Math.abs(from - to)}`);
}

export function effect(name, value, largest) {
  const sign = value < 0 ? "down" : "up";
  const bar = span(`effect ${sign}`, el("i", { style: { width: percent(Math.abs(value) / largest) } }));
  const number = span(`number ${sign}`, `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`);
  return el("li", { title: name }, span("clip", name), bar, number);
}

/** Replace a list's rows, and let each glide from where the row with its key was. */
export function glide(list, rows) {
  const tops = new Map([...list.children].map((row) => [row.dataset.key, row.offsetTop]));
  list.replaceChildren(...rows);
  if (!tops.size || matchMedia("(prefers-reduced-motion)").matches) return;
  for (const row of rows) {
    const top = tops.get(row.dataset.key);
    const start = top === undefined ? { opacity: 0 } : { translate: `0 ${top - row.offsetTop}px` };
    row.animate([{ ...start, offset: 0 }], { duration: 350, easing: "ease-out" });
  }
}
