// The body of the heatmap's hover formatter. `cells` holds the picture; `format` names the line.
const [{ row, column, places, depth, labels, integers }] = cells.tags.map(JSON.parse);
const grid = cells.data;
const whole = (n) => n.toLocaleString("en-US");

function locate(axis, position) {
  const cell = Math.floor((position + 0.5 - axis.start) / axis.step);
  const index = Math.max(0, Math.min(axis.cells - 1, cell));
  const first = axis.start + index * axis.step;
  const size = Math.min(axis.step, axis.stop - first);
  return { index, size, text: size > 1 ? `${first}:${first + size}` : `${first}` };
}

// The shortest decimal that reads back as the same stored number.
function number(x) {
  if (integers) return x.toLocaleString("en-US");
  const round = grid.extreme instanceof Float32Array ? Math.fround : (y) => y;
  let digits = 1;
  while (digits < 17 && round(Number(x.toPrecision(digits))) !== x) digits += 1;
  const short = Number(x.toPrecision(digits));
  const size = Math.abs(short);
  return size && (size < 1e-4 || size >= 1e7) ? short.toExponential() : `${short}`;
}

const y = locate(row, special_vars.y);
const x = locate(column, special_vars.x);
const at = y.index * column.cells + x.index;
const kinds = [grid.nan, grid.pos_inf, grid.neg_inf];
const size = y.size * x.size * depth;

if (format === "names") return [row.names[y.index], column.names[x.index]].filter(Boolean).join(" · ");
if (format === "place") {
  return `[${places.map((place) => ({ row: y.text, column: x.text })[place] ?? place).join(", ")}]`;
}
if (format === "content") {
  const bad = kinds.flatMap((counts, kind) => (counts[at] ? [[counts[at], labels[kind]]] : []));
  if (size === 1) return bad.length ? bad[0][1] : number(grid.extreme[at]);
  const found = bad.map(([count, label]) => `${whole(count)} ${label}`).join(", ");
  return `${found || "no NaN or Inf"} in ${whole(size)} values`;
}
if (format === "extreme") {
  const largest = grid.extreme[at];
  return size === 1 || Number.isNaN(largest) ? "" : `largest in magnitude: ${number(largest)}`;
}
let inRow = 0;
let inColumn = 0;
for (const counts of kinds) {
  for (let i = 0; i < column.cells; i++) inRow += Number(counts[y.index * column.cells + i]);
  for (let i = 0; i < row.cells; i++) inColumn += Number(counts[i * column.cells + x.index]);
}
if (!inRow && !inColumn) return "";
const these = ({ size }, noun) => (size > 1 ? `these ${noun}s` : `this ${noun}`);
return `bad values shown: ${whole(inRow)} in ${these(y, "row")}, ${whole(inColumn)} in ${these(x, "column")}`;
