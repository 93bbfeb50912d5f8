export function render({ model }) {
  const holder = element("div", {
    onclick: (event) => {
      const choice = event.target.closest("[data-choice]")?.dataset.choice;
      if (choice !== undefined) model.send_msg(choice);
    },
  });
  follow(model, ["content"], () => {
    const focused = holder.querySelector(":focus")?.dataset.choice;
    const scrolled = holder.querySelector(".ns-tensors")?.scrollTop;
    holder.innerHTML = model.content;
    holder.querySelector(".ns-tensors")?.scrollTo(0, scrolled);
    holder.querySelector(`[data-choice="${focused}"]`)?.focus({ preventScroll: true });
  });
  return holder;
}
