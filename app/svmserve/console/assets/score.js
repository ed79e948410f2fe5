// Score a file, and hand back the CSV that the server writes.
import { ask, send, showCurl } from "./api.js";
import { byId, element, filledIn, notify, onSubmit } from "./dom.js";
import { headOf, howItWasRead, onFile, readingOptions } from "./files.js";

const MOST_KEPT = 60;
const LINES_SHOWN = 8;

export function start(form) {
  const { model, version, probabilities, unused } = JSON.parse(form.dataset.setup);
  let [file, latest] = [null, 0];

  function request() {
    const kept = [...byId("kept").querySelectorAll(":checked")].map((box) => ["keep", box.value]);
    const query = [["model", model], ["version", version], ...kept, ...filledIn(form)];
    const saveAs = `${file.name.replace(/\..*/, "").replace(/^-+/, "")}-${model}-${version}.csv`.replace(/^-/, "");
    return { path: probabilities ? "/predict_proba" : "/predict", query, file, accept: "text/csv", saveAs };
  }

  // The preview only offers columns to copy. Scoring reads the file with the model's help, and may manage without it.
  async function look() {
    const mine = ++latest;
    form.ariaBusy = "true";
    const found = await headOf(file).then((head) => ask({ path: "/preview", file: head, fields: readingOptions(form) })).catch(() => null);
    if (mine !== latest) return;
    const choice = ({ name, kind }) => {
      const box = element("input", { type: "checkbox" });
      Object.assign(box, { value: name, checked: kind === "unused" || unused.includes(name) });
      return element("label", { class: "check" }, box, name);
    };
    const columns = found && found.dialect.header !== false ? found.columns.slice(0, MOST_KEPT) : [];
    byId("kept").replaceChildren(...columns.map(choice));
    byId("kept").parentElement.hidden = !columns.length;
    byId("how-read").textContent = found ? howItWasRead(found) : "";
    form.ariaBusy = null;
    showCurl(form, request());
  }

  onFile((chosen) => {
    file = chosen;
    [form.hidden, byId("scored").hidden] = [false, true];
    byId("first-step").focus();
    look();
  });
  form.addEventListener("change", ({ target }) => (target.closest("#reading") ? look() : showCurl(form, request())));

  onSubmit(form, async (progress) => {
    while (form.ariaBusy) await new Promise((resume) => setTimeout(resume, 50));
    byId("scored").hidden = true;
    const [asked, link] = [request(), byId("download")];
    const call = await send(asked, progress);
    notify(byId("scored-warnings"), ...JSON.parse(call.getResponseHeader("X-Warnings") ?? "[]"));
    byId("first-lines").textContent = (await call.response.slice(0, 8000).text()).split("\n", LINES_SHOWN).join("\n");
    URL.revokeObjectURL(link.href);
    Object.assign(link, { href: URL.createObjectURL(call.response), download: asked.saveAs });
    byId("scored").hidden = false;
    link.focus();
  });
}
