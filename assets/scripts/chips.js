export function render({ model }) {
  const row = element("div", { class: "ns-chips" });
  follow(model, "colours", () => {
    const chips = model.colours instanceof Map ? [...model.colours] : Object.entries(model.colours);
    row.replaceChildren(...chips.map(([label, colour]) => element(
      "button",
      { class: "ns-button", style: `border-left-color: ${colour}`, onclick: () => model.send_msg(label) },
      label,
    )));
  });
  return row;
}
