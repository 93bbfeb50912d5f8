const SETTLING_MILLISECONDS = 250; // what stands above may still be growing

export function render({ model }) {
  const box = element("div", { style: "height: 100%" });
  let timer;
  const observer = new IntersectionObserver((changes) => {
    clearTimeout(timer);
    if (changes.at(-1).isIntersecting) {
      timer = setTimeout(() => { model.sightings += 1; }, SETTLING_MILLISECONDS);
    }
  });
  observer.observe(box);
  model.on("remove", () => observer.disconnect());
  return box;
}
