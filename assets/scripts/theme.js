export function render({ model, view }) {
  patchBokehJS(frameOf(view));  // from compat/bokehjs.js
  const jupyter = () => document.body.dataset.jpThemeLight;
  // In someone else's page, only our own frame changes colour.
  const target = () => (model.whole_page ? document.documentElement : frameOf(view).el);
  const apply = (scheme) => { target().style.colorScheme = scheme; };

  function toggle() {
    const chosen = getComputedStyle(target()).colorScheme;
    const dark = chosen === "light dark"
      ? matchMedia("(prefers-color-scheme: dark)").matches
      : chosen === "dark";
    apply(dark ? "light" : "dark");
    if (model.whole_page) localStorage.setItem("nanscope-theme", target().style.colorScheme);
  }

  if (!model.whole_page && jupyter()) {
    const match = () => apply(jupyter() === "false" ? "dark" : "light");
    const observer = new MutationObserver(match);
    observer.observe(document.body, { attributeFilter: ["data-jp-theme-light"] });
    model.on("remove", () => observer.disconnect());
    model.on("after_render", match);
  }
  const asked = new URLSearchParams(location.search).get("theme");
  if (!model.whole_page && !jupyter() && asked) {
    model.on("after_render", () => apply(asked === "dark" ? "dark" : "light"));
  }
  const title = "Switch between light and dark";
  return element("button", { class: "ns-button", title, "aria-label": title, onclick: toggle }, "◐");
}
