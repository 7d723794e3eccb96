// From the view, which holds text as it was typed, to the bodies of requests. The server reads all typed values.

import { post } from "./server.js";
import { groupOf, state } from "./state.js";

/** The parameters of a rule on a column, with the operator that each stands for. */
export const OPERATORS = { is: "in", contains: "contains", from: "ge", to: "le" };
export const SLIDERS = { diversity: "Diversity", popularity_penalty: "Fewer hits" };

export function viewedPerson() {
  return { user: state.view.get("user"), likes: state.view.getAll("like"), profile: groupOf("profile") };
}

export function viewedRules() {
  const where = new Map();
  for (const [parameter, operator] of Object.entries(OPERATORS)) {
    for (const [column, value] of Object.entries(groupOf(parameter))) {
      const given = operator === "in" ? state.view.getAll(`${parameter}.${column}`) : value;
      where.set(column, { ...where.get(column), [operator]: given });
    }
  }
  const sliders = Object.keys(SLIDERS).map((name) => [name, Number(state.view.get(name)) || 0]);
  return { where: Object.fromEntries(where), ...Object.fromEntries(sliders) };
}

export async function personBody({ user, likes, profile }) {
  const features = readable(await readValues({ side: "user", values: profile }));
  return { user_id: user || null, history: likes.filter(Boolean), features };
}

/** For each column, { value, unknown, problem }. */
export async function readValues({ side, values }) {
  return Object.keys(values).length ? post("explorer/readings", { side, values }) : {};
}

/** The values of the readings that have no problem. */
export function readable(readings) {
  const sound = Object.entries(readings).filter(([, { problem }]) => !problem);
  return Object.fromEntries(sound.map(([column, { value }]) => [column, value]));
}
