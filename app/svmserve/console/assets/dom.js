// Building blocks of the pages. Text only ever becomes text nodes, so nothing of a user's is read as markup.

export const byId = (id) => document.getElementById(id);
// A message starts with a capital, unless it starts with an option, as in nu=0.5.
const sentence = (text) => text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const count = (number) => number.toLocaleString("en-US");

// Four significant digits, and no exponent for amounts such as prices.
export function number(value) {
  return Math.abs(value) >= 1000 && Math.abs(value) < 1e12 ? count(Math.round(value)) : String(+value.toPrecision(4));
}

export function element(tag, attributes = {}, ...children) {
  const drawn = tag === "svg" || tag === "rect";
  const made = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter((child) => child));
  return made;
}

export const breakable = (name) => name.split(/(?<=_)|(?<=[a-z])(?=[A-Z])/).flatMap((part) => [part, element("wbr")]);

// Fills a notice, which is hidden while it is empty.
export function notify(notice, ...texts) {
  notice.replaceChildren(...texts.map((text) => element("p", {}, sentence(text))));
}

// Rows of [label, value, text], with bars that start from zero.
export function bars(rows, most = 0) {
  const values = rows.map(([, value]) => value);
  const low = Math.min(0, ...values);
  const span = Math.max(most, ...values) - low || 1;
  const bar = (value) => {
    const [x, width] = [Math.min(0, value) - low, Math.abs(value)].map((size) => `${(100 * size) / span}%`);
    const look = { class: value < 0 ? "against" : "", x, width, height: "100%", rx: 2 };
    return element("svg", { "aria-hidden": true }, element("rect", look));
  };
  const item = ([label, value, text]) => element("li", {}, element("span", {}, ...breakable(label)), bar(value), element("b", {}, text));
  return element("ul", { class: "bars" }, ...rows.map(item));
}

// Runs `work` when the form is submitted, one run at a time, and shows in the form why it failed. Work that only reads
// comes with `show` for its result, and runs again if the form has changed meanwhile, so the two always belong together.
export function onSubmit(form, work, show) {
  const [button, fault] = [form.querySelector("[type=submit]"), form.querySelector(".fault")];
  const label = button.textContent;
  const onUpload = (share) => (button.textContent = share < 1 ? `Sending, ${Math.floor(100 * share)}%` : "Working…");
  let changed;
  form.addEventListener("input", () => (changed = true));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    // A button that is really disabled would lose the focus.
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    notify(fault);
    try {
      let run;
      do {
        changed = false;
        await Promise.allSettled([(run = work({ onUpload }))]);
      } while (show && changed);
      const result = await run;
      show?.(result);
    } catch (error) {
      notify(fault, error.message);
      fault.scrollIntoView({ block: "nearest" });
    } finally {
      button.ariaDisabled = null;
      button.textContent = label;
    }
  });
}

// The named fields that have a value, as pairs.
export const filledIn = (form) => [...new FormData(form)].filter(([, value]) => value !== "");
