// From a file to a job: the preview, the target, the columns' kinds and the options.
import { ask, base, send, showCurl } from "./api.js";
import { breakable, byId, count, element, filledIn, notify, onSubmit } from "./dom.js";
import { headOf, onFile, readingOptions } from "./files.js";

const STATED = { numeric: "numeric", categorical: "category", text: "text", ignore: "left out" };
const FOR_CLASSES = ["svc", "nu_svc"];
const SEPARATORS = { ",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces" };

// Letters lose their accents, and whatever else a model's name cannot hold becomes a hyphen.
const nameFor = ({ name }) =>
  name.normalize("NFKD").replace(/\..*|\p{M}/gu, "").replace(/\W+/g, "-").replace(/^[_-]+|-$/g, "").slice(0, 64) || "model";

function howItWasRead({ dialect, rows, width }) {
  const { format, separator, encoding, header, decimal, sheet } = dialect;
  const facts = [
    format === "excel" ? "a workbook" : format === "parquet" ? "Parquet" : format.toUpperCase(),
    sheet !== null && `sheet ${sheet}`,
    separator && `separated by ${SEPARATORS[separator] ?? separator}`,
    encoding,
    header !== null && (header ? "with a header" : "with no header"),
    decimal === "," && "decimal commas",
  ];
  return `Read as ${facts.filter(Boolean).join(", ")}. It has ${count(width)} columns. This preview has read ${count(rows)} rows.`;
}

export function start(form) {
  const { inherited, models } = JSON.parse(form.dataset.setup);
  // After a job that failed, the form starts from what this tab sent for it.
  const options = JSON.parse(sessionStorage.getItem(new URLSearchParams(location.search).get("again"))) ?? inherited;
  const [target, typed, name] = [byId("target"), byId("typed-target"), byId("model-name")];
  const fault = byId("reading-fault");
  // The option that the user has put each column under.
  const kinds = new Map(Object.keys(STATED).flatMap((list) => (options[list] ?? []).map((column) => [column, list])));
  let [file, columns, wanted, suggested, latest] = [null, [], options.target ?? "", "", 0];

  for (const [option, value] of Object.entries(options)) {
    const field = form.elements[option];
    if (field?.type === "checkbox") field.checked = value;
    else if (field) field.value = typeof value === "object" ? JSON.stringify(value) : value;
    field?.closest("details")?.setAttribute("open", "");
  }

  function fields() {
    const chosen = typed.hidden ? target.value : typed.value;
    // A form rewrites line breaks, so a name that has one goes by its position.
    const given = chosen ? [["target", /[\r\n]/.test(chosen) ? String(target.selectedIndex - 1) : chosen]] : [];
    const present = new Set(columns.map((column) => column.name));
    for (const list of Object.keys(STATED)) {
      const names = [...kinds.keys()].filter((one) => kinds.get(one) === list && one !== chosen);
      const kept = typed.hidden ? names.filter((one) => present.has(one)) : names;
      if (kept.length) given.push([list, kept.every((one) => /^\w+$/.test(one)) ? kept.join() : JSON.stringify(kept)]);
    }
    return [...given, ...filledIn(form)];
  }

  function request() {
    const query = [["model", name.value], ...(byId("promote").checked ? [["promote", "true"]] : [])];
    return { path: "/train", query, file, fields: fields() };
  }

  function showRequest() {
    const known = models.includes(name.value);
    byId("name-hint").textContent = known ? "It exists, so this adds a version." : "A new model.";
    byId("promote").disabled = byId("promote").closest("label").hidden = !known;
    byId("promote").checked &&= known;
    showCurl(form, request());
  }

  // `afresh` finds the columns first, since the options that name them may not fit another file or dialect.
  async function look(afresh) {
    const mine = ++latest;
    const previewed = async (given) => {
      const found = await ask({ path: "/preview", file: await headOf(file), fields: given });
      return mine === latest ? found : null;
    };
    form.ariaBusy = "true";
    try {
      if (afresh) listColumns(await previewed(readingOptions(form)));
      if (mine === latest) showPreview(await previewed(fields()));
    } catch (error) {
      if (mine !== latest) return;
      if (afresh && !columns.length) typeTarget();
      notify(fault, error.message);
    }
    if (mine !== latest) return;
    form.ariaBusy = null;
    showRequest();
  }

  function typeTarget() {
    [target.hidden, target.disabled, typed.hidden, typed.value] = [true, true, false, wanted];
    byId("how-read").textContent = "";
    byId("reading").open = true;
    for (const option of ["probability", "threshold"]) offer(option, true);
  }

  function listColumns(found) {
    if (!found) return;
    columns = found.columns;
    [target.hidden, target.disabled, typed.hidden] = [false, !columns.length, true];
    const none = new Option(columns.length ? "Choose a column" : "The label that starts each line", "");
    const title = (name) => (found.dialect.header === false ? `column ${name}` : name);
    target.replaceChildren(none, ...columns.map(({ name }) => new Option(title(name), name, false, name === String(wanted))));
    byId("columns").replaceChildren(...columns.map((column) => columnRow(column, title(column.name))));
    showPreview(found);
  }

  function columnRow({ name, examples }, title) {
    const choices = Object.entries(STATED).map(([list, kind]) => new Option(kind, list));
    const kind = element("select", { "aria-label": `Kind of ${title}` }, new Option("", ""), ...choices);
    kind.value = kinds.get(name) ?? "";
    kind.addEventListener("change", () => kinds.set(name, kind.value));
    const cells = element("span", { class: "quiet" }, examples.map((cell) => cell || "(empty)").join(" · "), element("small"));
    return element("li", {}, element("b", {}, ...breakable(title)), element("span", {}, kind, element("span", { class: "pill info" })), cells);
  }

  function showPreview(found) {
    if (!found) return;
    byId("how-read").textContent = howItWasRead(found);
    notify(fault);
    notify(byId("preview-warnings"), ...found.warnings);
    const rows = new Map(columns.map(({ name }, at) => [name, byId("columns").children[at]]));
    for (const { name, kind, note } of found.columns.filter((column) => rows.has(column.name))) {
      const [choice, role, remark] = rows.get(name).querySelectorAll("select, .pill, small");
      choice.hidden = kind === "target" || kind === "weight";
      [role.hidden, role.textContent] = [!choice.hidden, kind];
      choice.options[0].text = choice.value ? "auto" : `${kind === "unused" ? "left out" : kind} (auto)`;
      remark.textContent = choice.value ? "" : note;
    }
    byId("task").textContent = task(found);
    const classes = found.type ? FOR_CLASSES.includes(found.type) : true;
    offer("probability", classes);
    offer("threshold", classes && (found.classes?.length ?? 2) <= 2);
  }

  function offer(option, applies) {
    form.elements[option].disabled = form.elements[option].closest("label").hidden = !applies;
  }

  function task({ type, classes }) {
    if (!type) return "The column that the model learns to answer.";
    if (!classes) return type === "one_class" ? "It will flag rows that are unlike these." : "It will predict an amount.";
    return `It will choose among ${classes.length} classes: ${classes.slice(0, 8).join(", ")}${classes.length > 8 ? ", …" : "."}`;
  }

  const take = onFile(form, (chosen) => {
    [file, columns] = [chosen, []];
    byId("columns").replaceChildren();
    byId("how-read").textContent = "Reading…";
    if (name.value === suggested) name.value = suggested = nameFor(file);
    form.hidden = false;
    byId("overview")?.setAttribute("hidden", "");
    byId("first-step").focus();
    look(true);
  });

  byId("sample")?.addEventListener("click", async ({ target: button }) => {
    const call = await send({ method: "GET", path: button.dataset.path }).catch((error) => notify(byId("stale"), error.message));
    wanted = "churn";
    if (!call) return;
    take(new File([call.response], "churn.csv"));
    // To score it later, or to run the curl line, the user needs the file too.
    byId("file-name").append(" · ", element("a", { href: base + button.dataset.path, download: file.name }, "Save a copy"));
  });

  form.addEventListener("input", showRequest);
  form.addEventListener("change", ({ target: field }) => {
    if (field === target) {
      wanted = field.value;
      // Whether these apply is known once the new target has been read.
      for (const option of ["probability", "threshold"]) form.elements[option].disabled = true;
    }
    target.required = form.elements.type.value !== "one_class";
    if (field !== name && (typed.hidden || field.closest("#reading"))) look(Boolean(field.closest("#reading")));
  });
  target.required = form.elements.type.value !== "one_class";

  onSubmit(form, async (progress) => {
    while (form.ariaBusy) await new Promise((resume) => setTimeout(resume, 50));
    const job = await ask(request(), progress);
    const lists = Object.keys(STATED).map((list) => [list, [...kinds.keys()].filter((one) => kinds.get(one) === list)]);
    sessionStorage.setItem(job.id, JSON.stringify(Object.fromEntries([...fields(), ...lists])));
    location.assign(`${base}/console/jobs/${job.id}?follow=true`);
  });
}
