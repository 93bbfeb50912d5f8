export function render({ model }) {
  let parts = [];
  let progress = "";
  const onclick = () => { parts = []; model.send_msg("start"); };
  const button = element("button", { class: "ns-button", onclick });
  const message = element("div", { class: "ns-message ns-failed", role: "alert" });
  const show = () => {
    button.textContent = progress || (model.busy ? "Preparing…" : model.label);
    button.disabled = model.busy || Boolean(progress);
    message.textContent = model.error;
    message.hidden = !model.error;
  };
  follow(model, ["label", "busy", "error"], show);
  model.on("msg:custom", ({ name, data, sent, last }) => {
    // A plain loop: Uint8Array.from with a callback is many times slower.
    const text = atob(data);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    parts.push(bytes);
    progress = last ? "" : `Downloading… ${Math.floor(100 * sent)}%`;
    show();
    if (!last) return model.send_msg("more");
    const url = URL.createObjectURL(new Blob(parts));
    parts = [];
    element("a", { href: url, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  });
  return element("div", {}, button, message);
}
