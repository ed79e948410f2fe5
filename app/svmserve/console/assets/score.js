// Score a file, and hand back the CSV that the server writes.
import { ask, send, showCurl } from "./api.js";
import { breakable, byId, element, filledIn, notify, number, onSubmit } from "./dom.js";
import { headOf, onFile, readingOptions } from "./files.js";

const MOST_KEPT = 60;
const [ROWS_SHOWN, COLUMNS_SHOWN] = [6, 4];
const START_BYTES = 1 << 18;

// The whole rows at the start of the server's CSV.
function rowsOf(text) {
  const rows = [[]];
  for (const [, quoted, plain, end] of text.matchAll(/(?:"((?:[^"]|"")*)"|([^,"\n]*))([,\n])/gy)) {
    rows.at(-1).push(plain ?? quoted.replaceAll('""', '"'));
    if (end === "\n" && rows.push([]) > ROWS_SHOWN + 1) break;
  }
  return rows.slice(0, -1);
}

// As many columns as fit a phone: the first that was copied, and then the answers.
function showFirstRows([names = [], ...rows]) {
  const answers = names.indexOf("prediction");
  const shown = [...names.keys()].filter((at) => at === 0 || at >= answers).slice(0, COLUMNS_SHOWN);
  const rounded = (cell, at) => (at >= answers && /^-?\d+\.\d{6,}(e[-+]?\d+)?$/.test(cell) ? number(+cell) : cell);
  byId("first-rows").replaceChildren(
    element("tr", {}, ...shown.map((at) => element("th", { scope: "col" }, ...breakable(names[at])))),
    ...rows.map((cells) => element("tr", {}, ...shown.map((at) => element("td", {}, rounded(cells[at], at))))),
  );
  const part = shown.length < names.length ? `, in ${shown.length} of ${names.length} columns` : "";
  byId("extent").textContent = `The first rows${part}. The file has them all, unrounded.`;
}

async function firstTwoLines(file) {
  const bytes = new Uint8Array(await file.slice(0, START_BYTES).arrayBuffer());
  return new File([bytes.slice(0, bytes.indexOf(10, bytes.indexOf(10) + 1) + 1)], file.name);
}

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
    const previewed = (part) => ask({ path: "/preview", file: part, fields: readingOptions(form) });
    // A broken line stops a preview, and it is just then that the answers need an id beside them.
    const found = await headOf(file).then(previewed).catch(() => firstTwoLines(file).then(previewed)).catch(() => null);
    if (mine !== latest) return;
    const choice = ({ name, kind }) => {
      const box = element("input", { type: "checkbox" });
      Object.assign(box, { value: name, checked: kind === "unused" || unused.includes(name) });
      return element("label", { class: "check" }, box, name);
    };
    const columns = found && found.dialect.header !== false ? found.columns.slice(0, MOST_KEPT) : [];
    byId("kept").replaceChildren(...columns.map(choice));
    byId("kept").parentElement.hidden = !columns.length;
    form.ariaBusy = null;
    showCurl(form, request());
  }

  onFile(form, (chosen) => {
    [file, form.hidden] = [chosen, false];
    byId("first-step").focus();
    look();
  });
  // The download would still be that of the earlier file or options.
  form.addEventListener("input", () => (byId("scored").hidden = true));
  form.addEventListener("change", ({ target }) => (target.closest("#reading") ? look() : showCurl(form, request())));

  onSubmit(form, score, showAnswers);

  async function score(progress) {
    while (form.ariaBusy) await new Promise((resume) => setTimeout(resume, 50));
    byId("scored").hidden = true;
    const call = await send(request(), progress);
    return [call, await call.response.slice(0, START_BYTES).text()];
  }

  function showAnswers([call, firstLines]) {
    const link = byId("download");
    notify(byId("scored-warnings"), ...JSON.parse(call.getResponseHeader("X-Warnings") ?? "[]"));
    showFirstRows(rowsOf(firstLines));
    URL.revokeObjectURL(link.href);
    Object.assign(link, { href: URL.createObjectURL(call.response), download: request().saveAs });
    byId("scored").hidden = false;
    byId("scored").scrollIntoView({ block: "nearest" });
    link.focus();
  }
}
