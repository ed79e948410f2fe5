// Fetches the OpenAPI document that lies beside this page, with a key if it needs one, and shows it.

import { abridged, columns } from "./model.js";
import { answers, bodies, brevity, forms, references } from "./plugins.js";

const address = new URL(`openapi.json${location.search}`, location.href);
const [failure, unlock] = ["failure", "unlock"].map((id) => document.getElementById(id));

// The key stays in this page's memory, so a reload forgets it.
async function load(key) {
  try {
    const response = await fetch(address, { headers: key ? { Authorization: `Bearer ${key}` } : {} });
    const answer = await response.json();
    unlock.hidden = response.status !== 401;
    if (response.ok) show(answer, key);
    report(response.ok || (!unlock.hidden && !key) ? "" : answer.detail);
  } catch (error) {
    report(`${address.pathname} could not be read: ${error.message}`);
  }
  if (!unlock.hidden) unlock.key.select();
}

function report(text) {
  failure.textContent = text;
  failure.hidden = !text;
}

function show(spec, key) {
  document.title = `${spec.info.title} API`;
  const order = (route) => route.getIn(["operation", "x-order"]);
  const ui = SwaggerUIBundle({
    spec: abridged(spec),
    dom_id: "#routes",
    plugins: [references, bodies, forms, brevity, answers, columns(spec)],
    operationsSorter: (one, other) => order(one) - order(other),
    validatorUrl: null,
    tryItOutEnabled: true,
    displayRequestDuration: true,
    defaultModelsExpandDepth: 0,
    onComplete() {
      if (key) ui.preauthorizeApiKey("key", key);
      requestAnimationFrame(() => openRoute(location.hash));
    },
  });

  function openRoute(hash) {
    const [, section, route] = hash.split("/").map(decodeURIComponent);
    if (!route) return;
    ui.layoutActions.show(["operations-tag", section], true);
    ui.layoutActions.show(["operations", section, route], true);
    requestAnimationFrame(() => {
      const block = document.getElementById(`operations-${section.replaceAll(" ", "_")}-${route}`);
      block?.querySelector("button").focus();
      block?.scrollIntoView();
    });
  }

  // Swagger UI would open each link of a description in a new tab.
  document.addEventListener("click", (event) => {
    const link = event.target.closest(".renderedMarkdown a[href^='#/']");
    if (link) {
      event.preventDefault();
      openRoute(link.hash);
    }
  });
}

unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  load(unlock.key.value.trim());
});
load();
