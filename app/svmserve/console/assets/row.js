// Try a row: a form of the model's columns, the answer, and its reasons.
import { ask, showCurl } from "./api.js";
import { bars, byId, element, notify, number, onSubmit, percent } from "./dom.js";

const NUMBER = /^\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*$/i;
const MOST_BARS = 12;
const COVERAGE = 0.9;

const signed = (value) => (value > 0 ? "+" : "") + number(value);
const largest = (pairs) => pairs.sort(([, a], [, b]) => Math.abs(b) - Math.abs(a));

export function start(form) {
  const { model, version, type, classes, positive, probabilities, intervals, ...shape } = JSON.parse(form.dataset.setup);
  const { columns, width, sparse } = shape;
  const inputs = form.querySelectorAll("[data-cell]");
  const amount = type === "svr" || type === "nu_svr";
  // Columns with no names are known by their positions.
  const titled = (name) => (width === null ? name : `${sparse ? "index" : "column"} ${name}`);

  // Anything but a plain number goes as text, which the model reads as it read that column in training.
  function cell({ kind }, at) {
    const text = inputs[at].value;
    return text === "" ? null : kind === "numeric" && NUMBER.test(text) && Number.isFinite(+text) ? +text : text;
  }

  function row() {
    if (!columns) return JSON.parse(inputs[0].value);
    if (width === null) return Object.fromEntries(columns.map((column, at) => [column.name, cell(column, at)]));
    const cells = Array(width).fill(null);
    columns.forEach((column, at) => (cells[column.position] = cell(column, at)));
    return cells;
  }

  function request(explain = true) {
    const query = Object.entries({ model, version, explain, interval: intervals && COVERAGE });
    const path = probabilities ? "/predict_proba" : "/predict";
    return { path, query: query.filter(([, value]) => value), json: { instances: [row()] } };
  }

  function verdict({ predictions: [answer], probabilities, intervals }) {
    if (answer === null) return [element("p", {}, "This row has no value at all, so it has no answer.")];
    const text = amount ? number(answer) : type === "one_class" ? (answer < 0 ? "anomaly" : "normal") : String(answer);
    const parts = [element("p", { id: "prediction", class: "verdict" }, text)];
    if (intervals) {
      const [low, high] = intervals[0].map(number);
      parts.push(element("p", { id: "interval" }, `From ${low} to ${high}: such a range holds ${100 * COVERAGE}% of true values.`));
    }
    if (probabilities) {
      const shares = largest(classes.map((label, at) => [String(label), probabilities[0][at]])).slice(0, MOST_BARS);
      parts.push(bars(shares.map(([label, share]) => [label, share, percent(share)]), 1));
    }
    return parts;
  }

  function reasons(answer) {
    const own = answer.contributions?.[0];
    if (!own || answer.predictions[0] === null) return [];
    let [towards, against] = answer.compared?.[0] ?? classes.toReversed();
    // A two-class score favours the second class, and people ask about the positive one.
    const sign = !answer.compared && positive !== null && against === positive ? -1 : 1;
    if (sign < 0) [towards, against] = [against, towards];
    const listed = (pairs) => {
      const all = largest(pairs.map(([name, value]) => [name, sign * value]));
      const rest = all.splice(MOST_BARS);
      if (rest.length) all.push([`${rest.length} others`, rest.reduce((sum, [, value]) => sum + value, 0)]);
      return bars(all.map(([name, value]) => [name, value, signed(value)]));
    };
    const meaning =
      towards !== undefined ? `A bar to the right speaks for ${towards}, and one to the left for ${against}.`
      : type === "one_class" ? "A bar to the left makes the row more unusual."
      : "A bar to the right raises the prediction.";
    const start = sign * (Array.isArray(answer.base) ? answer.base[0] : answer.base);
    const estimate = answer.method === "sampled" ? " They are estimated by sampling." : "";
    const named =
      own.indices?.map((index, at) => [titled(index), own.values[at]]) ??
      own.map((value, at) => [titled(answer.columns[at]), value]);
    const total = number(named.reduce((sum, [, value]) => sum + sign * value, start));
    const sum = `They take ${amount ? "it" : "the score"} from a base of ${number(start)} to ${total}.`;
    const parts = [
      element("h3", {}, "Why"),
      element("p", { id: "meaning", class: "caption" }, meaning),
      element("div", { id: "reasons" }, listed(named.filter(([, value]) => value !== 0))),
      element("p", { class: "caption" }, sum + estimate),
    ];
    for (const [column, words] of Object.entries(answer.words?.[0] ?? {})) {
      if (Object.keys(words).length) parts.push(element("h3", {}, `Words in ${titled(column)}`), listed(Object.entries(words)));
    }
    return parts;
  }

  function showRequest() {
    try {
      showCurl(form, request());
      if (!columns) inputs[0].setCustomValidity("");
    } catch (error) {
      inputs[0].setCustomValidity(`This is no JSON: ${error.message}`);
    }
  }

  form.addEventListener("input", () => {
    showRequest();
    byId("answer").classList.add("outdated");
  });
  showRequest();

  onSubmit(form, predict, showAnswer);

  async function predict() {
    return ask(request()).catch(async (error) => {
      // If only the reasons were refused, the answer is still worth having.
      const plain = await ask(request(false));
      return { ...plain, warnings: [...(plain.warnings ?? []), `there are no reasons: ${error.message}`] };
    });
  }

  function showAnswer(answer) {
    const warnings = element("div", { class: "notice warn" });
    notify(warnings, ...(answer.warnings ?? []));
    byId("answer").replaceChildren(warnings, ...verdict(answer), ...reasons(answer));
    byId("answer").classList.remove("outdated");
    byId("answer").scrollIntoView({ block: "nearest" });
  }
}
