// How to name and describe the rows of the users' or the items' table, going by its columns.

const SUMMARY_VALUES = 3;
const SUMMARY_TAGS = 4;

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function asText(value) {
  if (Array.isArray(value)) return value.join(", ");
  if (typeof value === "boolean") return value ? "yes" : "no";
  return String(value ?? "").replace(/^(\d{4}-\d\d-\d\d)T00:00:00$/, "$1");
}

/** A stored value as somebody would type it. */
export function asTyped(value, column) {
  return Array.isArray(value) ? value.join(column.separators[0] ?? ",") : asText(value);
}

export class Table {
  constructor(side, { count, title, picture, columns }, pictureOrigins) {
    Object.assign(this, { side, count, title, picture, pictureOrigins });
    const shown = columns.filter(({ type }) => type !== "vector");
    this.columns = shown.toSorted((a, b) => (b.name === title) - (a.name === title));
    this.details = shown.filter(({ name }) => name !== title && name !== picture);
    const categories = this.details.filter(({ values }) => values.length > 1);
    [this.broadest] = categories.toSorted((a, b) => a.values.length - b.values.length);
  }

  id(row) {
    return String(row[`${this.side}_id`]);
  }

  name(row) {
    return asText(row[this.title]) || `${this.side === "item" ? "Item" : "User"} ${this.id(row)}`;
  }

  summary(row) {
    const brief = this.details.filter(({ type }) => ["category", "number", "tags"].includes(type));
    const values = brief.map(({ name }) => (Array.isArray(row[name]) ? row[name].slice(0, SUMMARY_TAGS) : row[name]));
    const texts = values.map(asText).filter((text) => text && !/^https?:/.test(text));
    return texts.slice(0, SUMMARY_VALUES).join(" · ");
  }

  /** The address of the row's picture, if the operator allows pictures from there. */
  pictureOf(row) {
    const address = row[this.picture];
    return URL.canParse(address) && this.pictureOrigins.includes(new URL(address).origin) ? address : null;
  }
}
