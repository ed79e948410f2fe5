// Measure the versions of a page on one labelled file.
import { ask, showCurl } from "./api.js";
import { byId, count, element, notify, number, onSubmit } from "./dom.js";
import { onFile, readingOptions } from "./files.js";

export function start(form) {
  const { model, titles, shares } = JSON.parse(form.dataset.setup);
  let file;

  function request() {
    const versions = [...document.querySelectorAll("[data-version]")].map((one) => ["version", one.dataset.version]);
    return { path: "/evaluate", query: [["model", model], ...versions], file, fields: readingOptions(form) };
  }

  onFile(form, (chosen) => {
    [file, form.hidden] = [chosen, false];
    // Once the form has heard of the change, or the file would be measured twice.
    queueMicrotask(() => form.requestSubmit());
  });
  form.addEventListener("input", () => showCurl(form, request()));

  onSubmit(form, measure, showResults);

  function measure(progress) {
    byId("evaluated").replaceChildren();
    notify(byId("evaluation-warnings"));
    return ask(request(), progress);
  }

  function showResults({ results }) {
    const row = (title, name, write) => {
      const cell = ({ version, metrics }) =>
        element("td", { "data-label": `v${version}` }, metrics[name] === null ? "–" : write(metrics[name]));
      return element("tr", {}, element("th", { scope: "row" }, title), ...results.map(cell));
    };
    const measured = titles.filter(([name]) => results.some(({ metrics }) => metrics[name] !== null));
    byId("evaluated").replaceChildren(
      element("tr", { class: "heads" }, element("td"), ...results.map(({ version }) => element("th", { scope: "col" }, `Version ${version}`))),
      row("Rows", "rows", count),
      ...measured.map(([name, title]) => row(title, name, shares.includes(name) ? (share) => `${(100 * share).toFixed(2)}%` : number)),
    );
    const ofAll = (text) => results.every(({ metrics }) => metrics.warnings.includes(text));
    const warnings = results.flatMap(({ version, metrics }) =>
      metrics.warnings.map((text) => (ofAll(text) ? text : `version ${version}: ${text}`)),
    );
    notify(byId("evaluation-warnings"), ...new Set(warnings));
  }
}
