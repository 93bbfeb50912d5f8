export function render({ model }) {
  let parts = [];
  const onclick = () => { parts = []; model.send_msg("start"); };
  const button = element("button", { class: "ns-button", onclick });
  const message = element("div", { class: "ns-message ns-failed", role: "alert" });
  follow(model, ["label", "disabled", "busy", "error"], () => {
    button.textContent = model.busy ? "Preparing…" : model.label;
    button.disabled = model.disabled || model.busy;
    message.textContent = model.error;
    message.hidden = !model.error;
  });
  model.on("msg:custom", ({ name, data, last }) => {
    parts.push(Uint8Array.from(atob(data), (character) => character.charCodeAt(0)));
    if (!last) return model.send_msg("more");
    const url = URL.createObjectURL(new Blob(parts));
    parts = [];
    element("a", { href: url, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  });
  return element("div", {}, button, message);
}
