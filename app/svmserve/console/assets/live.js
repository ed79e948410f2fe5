// Keeps each part marked data-live as the server would render it now, or says why it cannot.
import { base, send } from "./api.js";
import { byId, notify } from "./dom.js";

const [BUSY_MS, IDLE_MS, PATIENCE_MS] = [700, 2500, 4000];
const page = { method: "GET", path: (location.origin + location.pathname).slice(base.length) + location.search };
let lastHeard = new Date();
let latest = 0;

// Changes only what differs, so that the focus, a selection and the scroll position stay.
function update(shown, fresh) {
  if (shown.nodeName !== fresh.nodeName) return shown.replaceWith(fresh);
  if (shown.nodeType !== Node.ELEMENT_NODE) return shown.data === fresh.data || (shown.data = fresh.data);
  if (shown.nodeName === "DETAILS") fresh.open = shown.open;
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  const [old, parts] = [[...shown.childNodes], [...fresh.childNodes]];
  parts.forEach((part, at) => (old[at] ? update(old[at], part) : shown.append(part)));
  for (const extra of old.slice(parts.length)) extra.remove();
}

function doubt(reason) {
  const text = `this page is as it was at ${lastHeard.toLocaleTimeString()}, because ${reason}.`;
  // A screen reader would read the same notice out again.
  if (byId("stale").textContent.slice(1) !== text.slice(1)) notify(byId("stale"), text);
}

export async function refresh() {
  const mine = ++latest;
  const slow = setTimeout(() => byId("stale").textContent || doubt("the server does not answer"), PATIENCE_MS);
  try {
    const text = await (await send(page, { seconds: 60 })).response.text();
    if (mine !== latest) return;
    const fresh = new DOMParser().parseFromString(text, "text/html");
    const pairs = [...document.querySelectorAll("[data-live]")].map((part) => [part, fresh.getElementById(part.id)]);
    if (!pairs.every(([, part]) => part)) throw new Error("another page came in its place: reload it");
    for (const [shown, part] of pairs) update(shown, part);
    lastHeard = new Date();
    notify(byId("stale"));
  } catch (error) {
    if (mine === latest) doubt(error.message);
  } finally {
    clearTimeout(slow);
  }
}

export async function keepUpToDate() {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  for (;;) {
    const next = document.querySelector("[data-forward]");
    if (next) return location.replace(next.href);
    await new Promise((resume) => setTimeout(resume, document.querySelector("[data-busy]") ? BUSY_MS : IDLE_MS));
    if (!document.hidden) await refresh();
  }
}
