const BATCH = 150; // rows are added as they scroll into sight

export function render({ model }) {
  let columns = [];
  let rows = [];
  let order = [];
  let sorting = null;
  const search = element("input", {
    class: "ns-input ns-search", type: "search", placeholder: "Search", "aria-label": "Search",
    oninput: arrange,
  });
  const head = element("tr");
  const body = element("tbody");
  const none = element("div", { class: "ns-message" }, "Nothing matches.");
  const box = element(
    "div", { class: "ns-grid ns-pick", tabindex: 0, onscroll: scrolled, onkeydown: step },
    element("table", {}, element("thead", {}, head), body),
  );

  const isNumeric = (column) => rows.some((row) => row[column][2] !== null);
  const align = (column) => head.children[column].className;

  function drawHead() {
    head.replaceChildren(...columns.map((title, column) => element(
      "th", { class: isNumeric(column) ? "ns-number" : "", onclick: () => sortBy(column) }, title,
    )));
  }

  // The first click sorts, the second reverses, the third restores the given order.
  function sortBy(column) {
    const first = isNumeric(column) ? -1 : 1;
    if (sorting?.column !== column) sorting = { column, sign: first };
    else sorting = sorting.sign === first ? { column, sign: -first } : null;
    arrange();
  }

  function arrange() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    order = [...rows.keys()].filter((index) => {
      if (words.length === 0) return true;
      const text = rows[index].map((cell) => cell[0]).join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    });
    for (const title of head.children) title.removeAttribute("aria-sort");
    if (sorting) {
      const { column, sign } = sorting;
      const collator = new Intl.Collator(undefined, { numeric: true });
      const compare = (a, b) =>
        (a[2] ?? -Infinity) - (b[2] ?? -Infinity) || collator.compare(a[0], b[0]);
      order.sort((a, b) => sign * compare(rows[a][column], rows[b][column]));
      head.children[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    }
    none.hidden = order.length > 0 || words.length === 0;
    body.replaceChildren();
    box.scrollTop = 0;
    extend(BATCH);
  }

  function extend(count) {
    for (const index of order.slice(body.children.length, count)) {
      const cells = rows[index].map(([text, tone], column) => element(
        "td", { class: align(column) + (tone ? ` ns-toned ns-tone-${tone}` : "") },
        ...(align(column) ? [text] : breakable(text)),
      ));
      const chosen = index === model.selected;
      const onclick = () => { model.selected = index; };
      body.append(element("tr", { "aria-selected": chosen, onclick }, ...cells));
    }
  }

  function scrolled() {
    const left = box.scrollHeight - box.scrollTop - box.clientHeight;
    if (left < 600) extend(body.children.length + BATCH);
  }

  function highlight() {
    const place = order.indexOf(model.selected);
    extend(place + 1);
    body.querySelector('[aria-selected="true"]')?.setAttribute("aria-selected", false);
    const row = body.children[place];
    if (!row) return;
    row.setAttribute("aria-selected", true);
    const top = row.offsetTop - head.offsetHeight;
    const bottom = row.offsetTop + row.offsetHeight - box.clientHeight;
    box.scrollTop = Math.min(top, Math.max(box.scrollTop, bottom));
  }

  function step(event) {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!move) return;
    event.preventDefault();
    model.selected = order[order.indexOf(model.selected) + move] ?? model.selected;
  }

  search.hidden = !model.searchable;
  box.style.maxHeight = model.rows_height;
  follow(model, ["payload"], () => {
    const titles = String(columns);
    ({ columns, rows } = JSON.parse(model.payload));
    if (String(columns) !== titles) sorting = null;
    search.value = "";
    drawHead();
    arrange();
    highlight();
  });
  model.on("selected", highlight);
  return element("div", {}, search, box, none);
}
