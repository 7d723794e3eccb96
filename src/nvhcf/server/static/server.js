// The server, as the page sees it. URLs are relative, so that the page also works under a proxy's prefix.

import { askAgain, change, state } from "./state.js";

const PATIENCE_SECONDS = 20;
const IDS_A_REQUEST = 40; // a proxy limits the length of a URL
const PROXY_FAILURES = [502, 503, 504];
const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;

export const get = (path, query = []) => call("GET", `${path}?${new URLSearchParams(query)}`);
export const post = (path, body) => call("POST", path, body);

export async function call(method, path, body) {
  const { key } = state;
  const { status, ok, text } = await send(method, path, body, key);
  const answer = parse(text);
  if (status === 401 && key === state.key) change({ locked: true });
  if (ok && answer !== undefined) return answer;
  if (Array.isArray(answer?.detail)) throw new Error(answer.detail.map(describeComplaint).join(" "));
  if (PROXY_FAILURES.includes(status)) throw outage(`The proxy cannot reach the server (status ${status}).`);
  throw new Error(`The answer, with status ${status}, is not one that this page can read.`);
}

/** The stored rows of some "item"s or "user"s, by id. */
export async function rowsOf(side, ids) {
  const distinct = [...new Set(ids.map(String))].filter(Boolean);
  const requests = [];
  while (distinct.length)
    requests.push(
      get(
        `${side}s`,
        distinct.splice(0, IDS_A_REQUEST).map((id) => ["id", id]),
      ),
    );
  const rows = (await Promise.all(requests)).flatMap((answer) => answer[`${side}s`]);
  return new Map(rows.map((row) => [String(row[`${side}_id`]), row]));
}

/** A list's entries, each with its item's stored `row`. */
export async function withRows(entries) {
  const rows = await rowsOf(
    "item",
    entries.map(({ item_id }) => item_id),
  );
  return entries.map((entry) => ({ ...entry, row: rows.get(String(entry.item_id)) ?? { item_id: entry.item_id } }));
}

/** Learn of a new model, of problems, and of the start or the end of an outage. */
export async function checkHealth() {
  try {
    const { model, problems } = await get("health");
    if (state.outage) askAgain({ outage: null });
    change({ model, problems });
  } catch (error) {
    change({ outage: error.message });
  }
}

export async function retry() {
  if (state.outage) await checkHealth();
  else askAgain();
}

async function send(method, path, body, key) {
  const headers = { "Content-Type": "application/json" };
  if (key) headers["X-API-Key"] = key.replace(/[^ -~]/g, "?"); // a header holds only ASCII, and so does a right key
  const signal = AbortSignal.timeout(1000 * PATIENCE_SECONDS);
  const doubt = ["PUT", "DELETE"].includes(method) ? " The change may or may not have been made." : "";
  try {
    const response = await fetch(path, { method, headers, signal, cache: "no-store", body: JSON.stringify(body) });
    return { status: response.status, ok: response.ok, text: await response.text() };
  } catch {
    if (signal.aborted) throw new Error(`The server did not answer within ${PATIENCE_SECONDS} seconds.${doubt}`);
    throw outage("The server cannot be reached.", doubt);
  }
}

function outage(cause, consequence = "") {
  change({ outage: cause });
  return new Error(cause + consequence);
}

/** JavaScript's numbers would round an integer beyond 2^53, so such a one becomes text. */
function parse(text) {
  const isRounded = (token) => /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
  try {
    return JSON.parse(text.replace(STRING_OR_NUMBER, (token) => (isRounded(token) ? `"${token}"` : token)));
  } catch {
    return undefined;
  }
}

function describeComplaint({ loc, msg }) {
  return [...loc.slice(1).filter((part) => part !== "where" && part !== "question"), msg].join(": ");
}
