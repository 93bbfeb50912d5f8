export function render({ model }) {
  const choose = (event) => {
    const box = event.target.closest("[data-record]");
    if (box && (event.type === "click" || event.key === "Enter")) {
      model.send_msg(Number(box.dataset.record));
    }
  };
  const holder = element("div", { onclick: choose, onkeydown: choose });
  follow(model, ["drawing"], () => (holder.innerHTML = model.drawing));
  return holder;
}
