// Another tab, lesson or step is a new page in the history. Other settings change the present one.
const pageOf = (query) => ["tab", "lesson", "step"].map((name) => query.get(name)).join();

export function render({ model }) {
  // Tidying an address that the user came to must add no page, or Back could never get past it.
  let hasActed = false;
  for (const type of ["click", "keydown", "input", "drop"]) {
    addEventListener(type, () => { hasActed = true; }, { capture: true });
  }
  addEventListener("popstate", () => {
    hasActed = false;
    model.send_msg(location.search.slice(1));
  });
  follow(model, "query", () => {
    if (!model.query) return;
    const now = new URLSearchParams(location.search);
    const next = new URLSearchParams(model.query);
    if (now.has("theme")) next.set("theme", now.get("theme"));
    const isNew = hasActed && pageOf(next) !== pageOf(now);
    history[isNew ? "pushState" : "replaceState"](null, "", `?${next}`);
    if (isNew) hasActed = false;
  });
  return element("span");
}
