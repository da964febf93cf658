// Makes the tiles follow the zoom, from the timelines of the whole node.

const tiles = [...document.querySelectorAll(".tile")].map((tile) => ({
  tile: /** @type {HTMLElement} */ (tile),
  whole: { className: tile.className, texts: [...tile.children].map((part) => part.textContent ?? "") },
}));

/** The mean over the cells that reach into the view, and the time that those cover.
 * @param {string} name
 * @param {View} view */
function meanIn(name, view) {
  const plot = plots.find((it) => it.tile === name);
  if (!plot) return undefined;
  const { edges, units } = plot;
  const margin = (view.to - view.from) * 1e-6;
  const first = Math.max(0, edges.findIndex((edge) => edge > view.from + margin) - 1);
  const end = edges.findLastIndex((edge) => edge < view.to - margin) + 1;
  let [sum, seconds, reason] = [0, 0, 0];
  plot.traces[0].cells.slice(first, end).forEach((cell, at) => {
    const length = edges[first + at + 1] - edges[first + at];
    reason ||= cell.reason;
    if (!Number.isNaN(cell.mean)) [sum, seconds] = [sum + cell.mean * length, seconds + length];
  });
  return { mean: sum / seconds, seconds, reason, units, from: edges[first], to: edges[Math.min(end, edges.length - 1)] };
}

/** The value, the small print and the doubt of a tile.
 * @param {string} follows
 * @param {View} view */
function tileTexts(follows, view) {
  if (follows === "time") return [`${Number((view.to - view.from).toPrecision(3))} s`, "in view", ""];
  const threads = follows.startsWith("cores of ") ? Number(follows.slice(9)) : 0;
  const name = threads ? "utilization" : follows.replace(/^package_energy$/, "package_power");
  const found = meanIn(name, view);
  if (!found) return undefined;
  const { mean, seconds, reason, units, from, to } = found;
  const isTotal = follows.startsWith("count of ") || follows === "package_energy";
  const totalUnits = units === "W" ? "J" : units.replace(/\/s$/, "");
  const value = isTotal ? quantity(mean * seconds, totalUnits) : quantity(threads ? Math.min(1, mean * threads) : mean, units);
  const step = Math.min(1, (to - from) / 100);
  return [value, `${isTotal ? "sum" : "mean"} of ${elapsed(from, step)} to ${elapsed(to, step)}`, data.reasons[reason]];
}

/** @param {View} view */
function followWithTiles(view) {
  const isWhole = view.from <= 0 && view.to >= data.seconds;
  for (const { tile, whole } of tiles) {
    const own = isWhole ? undefined : tileTexts(tile.dataset.follows ?? "", view);
    const [label, value, detail, doubt] = whole.texts;
    const texts = own ? [label, ...own] : [label, value, isWhole ? detail : "of the whole time", doubt];
    [...tile.children].forEach((part, at) => (part.textContent = texts[at]));
    tile.className = own ? `tile${own[2] ? " doubtful" : ""}` : whole.className;
  }
}
