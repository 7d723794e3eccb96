// The server, as the page sees it. URLs are relative, so that the page also works under a proxy's prefix.

let key = "";
let unlocking;

/** JavaScript's numbers would round an id beyond 2^53, so such an id stays text. */
const exact = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;

export async function call(method, path, body) {
  const sent = key;
  const headers = { "Content-Type": "application/json", "X-API-Key": sent };
  const response = await fetch(path, { method, headers, body: body && JSON.stringify(body) });
  if (response.status === 401) {
    if (sent === key) await (unlocking ??= askForKey());
    return call(method, path, body);
  }
  const answer = JSON.parse(await response.text(), exact);
  if (!response.ok) throw new Error(answer.detail.map(({ loc, msg }) => [...loc.slice(1), msg].join(": ")).join(" "));
  return answer;
}

export const get = (path, query = []) => call("GET", `${path}?${new URLSearchParams(query)}`);

export const about = (side, id, what) => `${side}/${encodeURIComponent(id)}/${what}`;

/** The stored rows of some "items" or "users", by id. */
export async function rows(side, ids) {
  const found = ids.length ? (await get(side, ids.map((id) => ["id", id])))[side] : [];
  return new Map(found.map((row) => [String(row[`${side.slice(0, -1)}_id`]), row]));
}

function askForKey() {
  const dialog = document.getElementById("unlock");
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      key = document.getElementById("key").value.trim();
      unlocking = undefined;
      resolve();
    };
  });
}
