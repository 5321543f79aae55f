// Keeps the page current, and sends its forms without leaving it. All else works without this file.

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const notice = /** @type {HTMLElement} */ (document.querySelector("#notice"));
const NOTICE_MS = 6000;
const PATIENCE_MS = 60_000;

let nextRefresh = 0;
let noticeEnd = 0;
let isOffline = false;

/** @param {string} text @param {boolean} [stays] */
function tell(text, stays = false) {
  notice.textContent = text;
  clearTimeout(noticeEnd);
  if (!stays) noticeEnd = setTimeout(() => notice.replaceChildren(), NOTICE_MS);
}

/** @param {Node} node @returns {string} */
function keyOf(node) {
  return node instanceof Element ? `${node.nodeName}#${node.id}` : node.nodeName;
}

/** @param {Node} node @returns {boolean} */
function holdsDraft(node) {
  return node instanceof Element && [...node.querySelectorAll("textarea")].some((box) => box.value);
}

/**
 * Changes only what differs, so that focus, selection, scrolling and half-typed text all stay.
 * @param {Node} shown @param {Node} fresh
 */
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element && fresh instanceof Element)) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const unused = Map.groupBy(shown.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((child) => ({ child, old: unused.get(keyOf(child))?.shift() }));
  const gone = [...unused.values()].flat();
  gone.filter((node) => !holdsDraft(node)).forEach((node) => node.remove());
  const drafts = new Set(gone);
  let place = shown.firstChild;
  for (const { child, old } of pairs) {
    while (place && drafts.has(place)) place = place.nextSibling;
    if (old && old === place) place = place.nextSibling;
    else shown.insertBefore(old ?? child, place);
    if (old) update(old, child);
  }
}

function schedule() {
  const period = Number(main.dataset.refreshMs);
  clearTimeout(nextRefresh);
  if (period > 0 && !document.hidden) nextRefresh = setTimeout(refresh, period);
}

async function refresh() {
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const fresh = page.querySelector("main");
    if (fresh) {
      update(main, fresh);
      document.title = page.title;
      if (isOffline) tell("");
    } else {
      tell("pinfold has restarted. Open the new address that it printed.", true);
    }
    isOffline = !fresh;
  } catch {
    isOffline = true;
    tell("pinfold cannot be reached, so this page is out of date.", true);
  }
  schedule();
}

/** @param {HTMLFormElement} form */
async function send(form) {
  const url = new URL(form.action);
  url.pathname = `/api${url.pathname}`;
  const body = new URLSearchParams([...form.querySelectorAll("textarea")].map((box) => [box.name, box.value]));
  /** @type {{error: {message: string} | null}} */
  const { error } = await (await fetch(url, { method: "POST", body })).json();
  tell(error ? `Not done: ${error.message}.` : (form.dataset.done ?? ""), Boolean(error));
  if (!error) form.reset();
}

/** @type {WeakSet<HTMLFormElement>} */
const sending = new WeakSet();

document.addEventListener("submit", async (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  event.preventDefault();
  if (sending.has(form)) return;
  sending.add(form);
  await send(form).catch(() => tell("pinfold did not answer. See whether it was done before you try again.", true));
  sending.delete(form);
  await refresh();
});

document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey) && target instanceof HTMLTextAreaElement) target.form?.requestSubmit();
});

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && Number(main.dataset.refreshMs) > 0) void refresh();
});

schedule();
