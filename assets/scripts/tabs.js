export function render({ model, view }) {
  const tabs = model.tabs.map((tab) => element(
    "button", { role: "tab", onclick: () => model.send_msg(tab) },
    tab[0].toUpperCase() + tab.slice(1),
  ));
  follow(model, "value", () => tabs.forEach((button, index) => {
    button.setAttribute("aria-selected", model.tabs[index] === model.value);
  }));
  const brand = element(
    "div", { class: "ns-brand" }, element("img", { src: model.icon, alt: "" }), "nanscope",
  );
  const list = element("div", { role: "tablist" }, ...tabs);
  return element("nav", { class: "ns-nav" }, brand, list, connectionNotice(view.model.document));
}

// Or a page whose server has gone would look busy for ever.
function connectionNotice(page) {
  const notice = element(
    "div", { class: "ns-notice ns-tone-bad ns-offline", role: "alert", hidden: "" },
    "The connection to the server is lost, so this page no longer changes. Reload it to start again.",
  );
  page.on_event("connection_lost", () => { notice.hidden = false; });
  page.on_event("client_reconnected", () => { notice.hidden = true; });
  return notice;
}
