// Starts whatever the page has.
import { offerActions } from "./actions.js";
import { showCurl } from "./api.js";
import * as evaluate from "./evaluate.js";
import { keepUpToDate } from "./live.js";
import * as row from "./row.js";
import * as score from "./score.js";
import * as train from "./train.js";

for (const [id, part] of Object.entries({ evaluate, row, score, train })) {
  if (document.forms[id]) part.start(document.forms[id]);
}
for (const part of document.querySelectorAll("[data-request]")) showCurl(part, JSON.parse(part.dataset.request));
for (const button of document.querySelectorAll(".curl button")) {
  button.addEventListener("click", async () => {
    const line = button.closest(".curl").querySelector("pre");
    getSelection().selectAllChildren(line);
    // There is a clipboard only over TLS and on this machine.
    const copied = await navigator.clipboard?.writeText(line.textContent).then(() => true, () => false);
    button.textContent = copied ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}
offerActions();
if (document.querySelector("[data-live]")) keepUpToDate();
