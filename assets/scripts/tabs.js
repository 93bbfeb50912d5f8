export function render({ model, view }) {
  layOutOnce(frameOf(view));
  guardUndrawnInputs();
  clearWholeCanvases();
  makeLabelsClickable();
  const tabs = model.tabs.map((tab) => element(
    "button", { role: "tab", onclick: () => { model.value = tab; } },
    tab[0].toUpperCase() + tab.slice(1),
  ));
  follow(model, "value", () => tabs.forEach((button, index) => {
    button.setAttribute("aria-selected", model.tabs[index] === model.value);
  }));
  const brand = element(
    "div", { class: "ns-brand" }, element("img", { src: model.icon, alt: "" }), "nanscope",
  );
  return element("nav", { class: "ns-nav" }, brand, element("div", { role: "tablist" }, ...tabs));
}
