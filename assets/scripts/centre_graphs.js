// In a saved page, each drawing starts at its marked node.
for (const frame of document.querySelectorAll(".ns-scrolled")) {
  const [box, outer] = [frame.querySelector("[aria-current=true]"), frame]
    .map((one) => one.getBoundingClientRect());
  frame.scrollBy(box.x + box.width / 2 - outer.x - outer.width / 2, box.y - outer.y - outer.height / 2);
}
