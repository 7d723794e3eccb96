// What the placements have earned, and how each compares with its control group.

import { h } from "../dom.js";
import { get } from "../server.js";
import { ask, askAgain, go, state } from "../state.js";
import { counted } from "../table.js";
import { awaited, button, card, hint, span, table } from "./parts.js";

const PERIODS = [1, 7, 30];
const VERDICT_COLOURS = { better: "up", worse: "down" };

const whole = (count) => count.toLocaleString("en");
const rate = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 3 }) ?? "–";
const signed = (share) =>
  share.toLocaleString("en", { style: "percent", signDisplay: "always", maximumFractionDigits: 1 });
const viewedDays = () => Number(state.view.get("days")) || 7;

export function askForResults() {
  return ask("results", { days: viewedDays() }, (period) => get("results", period));
}

/** One placement's results in a sentence, without its control group. */
export function describeTotals(results, placement) {
  if (!results) return null;
  const rows = results.rows.filter((row) => row.placement === placement && !row.control);
  const total = (name) => rows.reduce((sum, row) => sum + row[name], 0);
  const counts = `${counted(total("lists"), "list")}, ${counted(total("clicks"), "click")} and ${counted(total("purchases"), "purchase")}`;
  return `In the last ${counted(results.days, "day")} it had ${counts}.`;
}

export function resultCards() {
  const answer = askForResults();
  const option = (days) =>
    h("option", { value: days, selected: days === viewedDays() }, `The last ${counted(days, "day")}`);
  const periods = [...new Set([...PERIODS, viewedDays()])].map(option);
  const period = h("select", { "aria-label": "Period", onchange: ({ target }) => go({ days: target.value }) }, periods);
  const actions = h(
    "div",
    { class: "actions" },
    period,
    button("Refresh", () => askAgain()),
  );
  return card("results", "What the placements earned", actions, awaited(answer, resultTables));
}

function resultTables({ rows, lifts }) {
  if (!rows.length) return hint("No placement has served a list in this period. Previews do not count.");
  return [
    table("Counts", ["Placement", "Model", "Lists", "Empty lists", "Clicks", "Purchases"], rows.map(countCells)),
    h("h3", {}, "Against the control group"),
    lifts.length
      ? table(
          "Lifts",
          ["Placement", "Measure", "Verdict", "Lift", "95% interval", "Value", "Control", "Users"],
          lifts.map(liftCells),
        )
      : hint("No placement with a control group has served a list."),
  ];
}

function countCells({ placement, control, model, lists, empty_lists, clicks, purchases }) {
  return [control ? `${placement} (control)` : placement, model, ...[lists, empty_lists, clicks, purchases].map(whole)];
}

function liftCells({ placement, measure, verdict, lift, low, high, value, control_value, users, control_users }) {
  return [
    placement,
    measure,
    span(VERDICT_COLOURS[verdict], verdict),
    lift === null ? "–" : signed(lift),
    low === null || high === null ? "–" : `${signed(low)} to ${signed(high)}`,
    rate(value),
    rate(control_value),
    `${whole(users)} and ${whole(control_users)}`,
  ];
}
