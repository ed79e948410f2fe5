// Keeps the table of jobs up to date, and loads the page again once a job has published a version.
(async () => {
  // Replaces only what differs, so that the focus, a selection and the scroll position stay.
  const update = (shown, fresh) => {
    const parts = [...fresh.childNodes];
    if (!shown.cloneNode().isEqualNode(fresh.cloneNode()) || shown.childNodes.length !== parts.length) shown.replaceWith(fresh);
    else parts.forEach((part, at) => update(shown.childNodes[at], part));
  };
  for (;;) {
    const shown = document.getElementById("jobs");
    await new Promise((resume) => setTimeout(resume, shown.dataset.busy === "0" ? 3000 : 700));
    if (document.hidden) continue;
    const response = await fetch(new URL(shown.dataset.source, location.origin)).catch(() => null);
    const text = response?.ok ? await response.text().catch(() => "") : "";
    const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("jobs");
    shown.classList.toggle("stale", !fresh);
    if (!fresh) continue;
    if (fresh.dataset.published.split(" ").some((id) => !shown.dataset.published.includes(id))) location.reload();
    Object.assign(shown.dataset, fresh.dataset);
    update(shown, fresh);
  }
})();
