const [SMALLEST, LARGEST] = [0.03, 2.5];
const DRAG_PIXELS = 4; // a press that moves less is a click

// A window on `sheet`, which is moved by dragging, and zoomed by the wheel.
function panAndZoom(viewport, sheet) {
  let [x, y, scale] = [0, 0, 1];
  let press = null;
  const move = (dx, dy) => {
    x += dx;
    y += dy;
    sheet.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  };
  const zoom = (factor, left = viewport.clientWidth / 2, top = viewport.clientHeight / 2) => {
    const ratio = Math.min(LARGEST, Math.max(SMALLEST, scale * factor)) / scale;
    scale *= ratio;
    move((x - left) * (ratio - 1), (y - top) * (ratio - 1));
  };
  // Centre a box; of one that is too tall, show the top.
  const centre = (target) => {
    const [box, frame] = [target, viewport].map((one) => one.getBoundingClientRect());
    const top = frame.top + Math.max(4, (frame.height - box.height) / 2);
    move(frame.left + (frame.width - box.width) / 2 - box.left, top - box.top);
  };
  const fit = (target, smallest = SMALLEST) => {
    const [box, frame] = [target, viewport].map((one) => one.getBoundingClientRect());
    const whole = scale * Math.min(frame.width / (box.width + 8), frame.height / (box.height + 8));
    zoom(Math.max(smallest, Math.min(1, whole)) / scale);
    centre(target);
  };
  // Leave no empty room on one side while the sheet runs over on the other.
  const fill = () => {
    const [box, frame] = [sheet, viewport].map((one) => one.getBoundingClientRect());
    const shift = (before, after) => (before + after > 0
      ? (after - before) / 2 : Math.max(after, 0) - Math.max(before, 0));
    move(
      shift(box.left - frame.left, frame.right - box.right),
      shift(box.top - frame.top, frame.bottom - box.bottom),
    );
  };
  const shows = (target) => {
    const [box, frame] = [target, viewport].map((one) => one.getBoundingClientRect());
    return box.left >= frame.left && box.right <= frame.right
      && box.top >= frame.top && box.bottom <= frame.bottom;
  };
  viewport.addEventListener("wheel", (event) => {
    event.preventDefault();
    const { left, top } = viewport.getBoundingClientRect();
    zoom(Math.exp(-event.deltaY / 500), event.clientX - left, event.clientY - top);
  }, { passive: false });
  viewport.addEventListener("pointerdown", (event) => { press = event; });
  viewport.addEventListener("pointermove", (event) => {
    if (!press || !event.buttons) return;
    const [dx, dy] = [event.clientX - press.clientX, event.clientY - press.clientY];
    if (Math.hypot(dx, dy) < DRAG_PIXELS && !viewport.hasPointerCapture(event.pointerId)) return;
    viewport.setPointerCapture(event.pointerId); // which also keeps the click from a box
    press = event;
    move(dx, dy);
  });
  viewport.addEventListener("pointerup", () => { press = null; });
  return { move, zoom, centre, fit, fill, shows };
}

// The server finds the matches, so that the page never holds the names of a whole model.
function searchBox(model) {
  const list = element("div", {
    class: "ns-matches", role: "listbox", hidden: "",
    onpointerdown: (event) => event.preventDefault(), // the box would lose its focus, and the list
    onclick: (event) => pick(event.target.closest("[role=option]")),
  });
  const ask = () => model.send_msg({ search: input.value });
  const input = element("input", {
    class: "ns-input", type: "search", spellcheck: false,
    placeholder: "Find a node or tensor", "aria-label": "Find a node or tensor",
    oninput: ask, onfocus: ask, onkeydown: press, onblur: () => { list.hidden = true; },
  });

  function pick(option) {
    if (!option) return;
    model.send_msg({ open: input.value, match: [...list.children].indexOf(option) });
    input.blur();
  }

  function press(event) {
    const current = list.hidden ? null : list.querySelector("[aria-selected=true]");
    const step = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
    if (event.key === "Enter") {
      const isFresh = current && list.dataset.search === input.value;
      model.send_msg({ open: input.value, match: isFresh ? [...list.children].indexOf(current) : 0 });
      input.blur();
    } else if (step && current?.[step]?.role === "option") {
      event.preventDefault();
      current.ariaSelected = false;
      current[step].ariaSelected = true;
      current[step].scrollIntoView({ block: "nearest" });
    }
  }

  model.on("msg:custom", ({ search, matches, stays }) => {
    if (search !== input.value) return;
    list.innerHTML = matches;
    list.dataset.search = search;
    if (stays) input.focus();
    list.hidden = !matches || !input.matches(":focus");
  });
  return { input, list };
}

export function render({ model }) {
  let scene = {};
  let isPlaced = true;
  let pressed = null; // the group that was clicked, which is to stay where it is
  const sheet = element("div");
  const viewport = element("div", {
    class: "ns-viewport", onclick: act,
    onkeydown: (event) => { if (event.key === "Enter") act(event); },
    onfocusin: ({ target }) => {
      if (target.matches(":focus-visible") && !view.shows(target)) view.centre(target);
    },
  }, sheet);
  const view = panAndZoom(viewport, sheet);
  const { input, list } = searchBox(model);
  const key = element("div", { class: "ns-key" });
  const trail = element("div", { class: "ns-trail" });
  const group = (number) => sheet.querySelector(`[data-group="${number}"]`);
  const topCentre = (box) => {
    const { left, width, top } = box.getBoundingClientRect();
    return [left + width / 2, top];
  };

  function act(event) {
    const box = event.target.closest(".ns-box");
    if (box?.dataset.node) model.send_msg({ node: Number(box.dataset.node) });
    if (box?.dataset.group) {
      pressed = box.dataset.group;
      model.send_msg({ group: Number(pressed) });
    }
  }

  // A hidden tab has no size, so the view may have to wait for one.
  function place() {
    if (isPlaced || !viewport.clientWidth || !viewport.clientHeight) return;
    isPlaced = true;
    view.fit(sheet, 0.9);
    const chosen = sheet.querySelector("[aria-current=true]");
    if (chosen) view.centre(chosen);
    view.fill();
  }

  function draw() {
    const [before, hadFocus] = [scene, sheet.matches(":focus-within")];
    scene = JSON.parse(model.scene);
    const kept = scene.chosen === before.chosen
      ? `[data-group="${pressed}"]` : `[data-node="${scene.chosen}"]`;
    const old = sheet.querySelector(kept);
    const from = old && topCentre(old);
    sheet.innerHTML = scene.drawing ?? "";
    key.innerHTML = scene.key ?? "";
    trail.replaceChildren(...(scene.trail ?? []).map(([number, title]) => element(
      "button", { onclick: () => { if (group(number)) view.fit(group(number).parentNode, 0.5); } }, title,
    )));
    const [box, chosen] = [kept, "[aria-current=true]"].map((query) => sheet.querySelector(query));
    if (scene.outline !== before.outline) {
      input.value = "";
      isPlaced = false;
    } else if (box && from) {
      const to = topCentre(box);
      view.move(from[0] - to[0], from[1] - to[1]);
      if (hadFocus) box.focus({ preventScroll: true });
    }
    if (scene.visit !== before.visit && chosen && !view.shows(chosen)) isPlaced = false;
    pressed = null;
    place();
  }

  const button = (label, title, onclick) => element(
    "button", { class: "ns-button", title, "aria-label": title, onclick }, label,
  );
  const tools = element(
    "div", { class: "ns-line" }, input,
    button("−", "Zoom out", () => view.zoom(1 / 1.4)),
    button("+", "Zoom in", () => view.zoom(1.4)),
    button("Fit", "Show the whole graph", () => view.fit(sheet)),
  );
  new ResizeObserver(place).observe(viewport);
  follow(model, ["scene"], draw);
  return element("div", { class: "ns-browser" }, tools, list, trail, viewport, key);
}
