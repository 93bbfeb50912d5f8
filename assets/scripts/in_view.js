export function render({ model }) {
  const line = element("div", { style: "height: 1px" });
  const watcher = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    watcher.disconnect();
    model.send_msg("seen");
  });
  watcher.observe(line);
  return line;
}
