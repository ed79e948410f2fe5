// A button with data-action opens a dialog that says what will happen and shows the request. Only its Yes sends it.
import { base, send, showCurl } from "./api.js";
import { byId, element, notify, onSubmit } from "./dom.js";
import { refresh } from "./live.js";

export function offerActions() {
  const [dialog, share, force] = [byId("confirm"), byId("share"), byId("force")];
  const form = dialog.querySelector("form");
  let action;

  function request() {
    const { method, path, json, saveAs } = action;
    const shared = json && "share" in json && { share: +(share.value / 100).toPrecision(12) };
    return { method, path, saveAs, json: json && { ...json, ...shared, ...(force.checked && { force: true }) } };
  }

  document.addEventListener("click", (event) => {
    const button = event.target.closest("[data-action]");
    if (!button) return;
    action = JSON.parse(button.dataset.action);
    form.reset();
    notify(form.querySelector(".fault"));
    byId("confirm-title").textContent = action.title;
    byId("confirm-text").textContent = action.text;
    share.disabled = share.closest("label").hidden = action.json?.share === undefined;
    share.value = +(100 * (action.json?.share ?? 0)).toPrecision(12);
    force.closest("label").hidden = true;
    byId("confirm-yes").className = action.final ? "danger" : "primary";
    byId("confirm-yes").textContent = action.yes;
    showCurl(dialog, request());
    dialog.showModal();
    (action.final ? byId("confirm-no") : share.disabled ? byId("confirm-yes") : share).focus();
  });
  form.addEventListener("input", () => showCurl(dialog, request()));
  byId("confirm-no").addEventListener("click", () => dialog.close());

  onSubmit(form, async () => {
    const { saveAs, next, done, json } = action;
    const call = await send(request()).catch((error) => {
      if (error.status === 409 && json && /\bforce\b/.test(error.message)) force.closest("label").hidden = false;
      throw error;
    });
    if (saveAs) element("a", { href: URL.createObjectURL(call.response), download: saveAs }).click();
    if (next) return location.assign(base + next);
    await refresh();
    dialog.close();
    // The button that was pressed may have gone, or have become another.
    if (!saveAs) document.querySelector("main").focus({ preventScroll: true });
    notify(byId("done"), done);
    setTimeout(() => byId("done").textContent === done && notify(byId("done")), 6000);
  });
}
