export function render({ model }) {
  const bar = element("div");
  const track = element("div", { role: "progressbar" }, bar);
  const text = element("span", { class: "ns-muted" });
  const onclick = () => model.send_msg("cancel");
  follow(model, ["text", "fraction"], () => {
    const known = model.fraction !== null;
    text.textContent = model.text;
    track.className = known ? "ns-track" : "ns-track ns-unknown";
    bar.style.width = known ? `${100 * model.fraction}%` : "";
  });
  const cancel = element("button", { class: "ns-button", onclick }, "Cancel");
  return element("div", { class: "ns-progress" }, track, cancel, text);
}
