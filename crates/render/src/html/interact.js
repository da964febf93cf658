// Zooming and tooltips. Users' text reaches the page only as text content, or painted on a canvas.

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @typedef {{clientX: number, clientY: number}} Point */

/** @type {View} */
const whole = { from: 0, to: data.seconds };
let view = whole;
const statisticMenu = /** @type {HTMLSelectElement} */ (element("statistic"));
const canvases = [...document.querySelectorAll("canvas")];

/** A canvas with no plot is that of the windows.
 * @param {HTMLCanvasElement} canvas
 * @returns {Plot | undefined} */
function plotOf(canvas) {
  return plots[Number(canvas.dataset.plot)];
}

function redraw() {
  hideTooltip();
  followWithTiles(view);
  for (const canvas of canvases.filter((it) => !it.closest("details:not([open])"))) {
    const [sheet, plot] = [new Sheet(canvas, view), plotOf(canvas)];
    if (!plot) drawWindows(sheet);
    else if (!plot.heat) drawLines(sheet, plot);
    else {
      const ends = drawHeat(sheet, plot, /** @type {Statistic} */ (statisticMenu.value));
      const labels = canvas.parentElement?.querySelectorAll(".legend span");
      labels?.forEach((label, at) => (label.textContent = quantity(ends[at], plot.units)));
    }
  }
  const step = Math.min(1, (view.to - view.from) / 100);
  element("span").textContent = `${elapsed(view.from, step)} to ${elapsed(view.to, step)}`;
}

/** The view is kept in the address, so that a link or the Back button leads to it. */
function followAddress() {
  const [from, to] = location.hash.slice(1).split(",").map(Number);
  view = from >= 0 && to <= whole.to && to - from >= 1e-6 ? { from, to } : whole;
  redraw();
}

/** @param {number} from
 * @param {number} to */
function zoom(from, to) {
  const length = Math.min(whole.to, Math.max(2e-6, to - from));
  const start = Math.max(0, Math.min(whole.to - length, from));
  location.hash = `${start},${Math.min(whole.to, start + length)}`;
}

/** The time under the pointer, and how far down the plot it is, from 0 to below 1.
 * @param {HTMLCanvasElement} canvas
 * @param {Point} event */
function locate(canvas, event) {
  const box = canvas.getBoundingClientRect();
  /** @param {number} fraction */
  const inside = (fraction) => Math.max(0, Math.min(0.999999, fraction));
  const pixel = (view.to - view.from) / (box.width - MARGIN.left - MARGIN.right);
  const across = inside((event.clientX - box.left - MARGIN.left) / (box.width - MARGIN.left - MARGIN.right));
  const down = inside((event.clientY - box.top - MARGIN.top) / (box.height - MARGIN.top - MARGIN.bottom));
  return { time: view.from + across * (view.to - view.from), down, pixel };
}

/** @param {ReturnType<typeof locate>} place */
function windowsAt({ time, pixel }) {
  return data.windows.filter((span) => span.from - pixel <= time && time <= span.to + pixel);
}

/** @param {Plot} plot
 * @param {ReturnType<typeof locate>} place */
function describe(plot, { time, down }) {
  const at = plot.edges.findIndex((edge) => edge > time) - 1;
  const [from, to] = plot.edges.slice(at);
  const step = Math.min(1, (to - from) / 10);
  const clock = new Date(data.epochMs + from * 1000).toJSON()?.slice(0, 19).replace("T", " ");
  const lines = [`${elapsed(from, step)} to ${elapsed(to, step)}${data.epochMs ? `, ${clock} UTC` : ""}`];
  for (const { label, cells } of plot.heat ? [plot.traces[Math.floor(down * plot.traces.length)]] : plot.traces) {
    const { low, mean, high, reason } = cells[at];
    const spread = high > low ? ` (${quantity(low, plot.units)} to ${quantity(high, plot.units)})` : "";
    lines.push(`${label}: ${quantity(mean, plot.units)}${spread}${reason ? ` \u2014 ${data.reasons[reason]}` : ""}`);
  }
  return lines;
}

/** @param {Span} span */
function nameOf({ id, name, state, from, to }) {
  return `${state} window ${name} #${id}, ${Number((to - from).toPrecision(4))} s`;
}

/** @param {string[]} lines
 * @param {Point} point */
function say(lines, { clientX, clientY }) {
  const tooltip = element("tooltip");
  tooltip.textContent = lines.join("\n");
  tooltip.hidden = !tooltip.textContent;
  tooltip.style.left = `${Math.max(0, Math.min(clientX + 14, innerWidth - tooltip.offsetWidth - 20))}px`;
  tooltip.style.top = `${Math.min(clientY + 14, innerHeight - tooltip.offsetHeight)}px`;
}

/** @param {HTMLCanvasElement} canvas
 * @param {Point} point */
function showTooltip(canvas, point) {
  const [plot, place] = [plotOf(canvas), locate(canvas, point)];
  say([...(plot ? describe(plot, place) : []), ...windowsAt(place).slice(-6).map(nameOf)], point);
}

function hideTooltip() {
  Object.assign(element("tooltip"), { hidden: true, textContent: "" });
}

/** @param {View} span */
function zoomTo({ from, to }) {
  zoom(from - (to - from) / 20, to + (to - from) / 20);
}

/** Lets the arrow keys walk through a plot's cells and rows, or through the windows.
 * @param {HTMLCanvasElement} canvas */
function listenToKeys(canvas) {
  /** @type {Record<string, number[] | undefined>} */
  const moves = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1], PageUp: [-20, 0], PageDown: [20, 0] };
  const plot = plotOf(canvas);
  const [spans, rows] = [plot?.edges.slice(1).map((to, at) => ({ from: plot.edges[at], to })) ?? data.windows, plot?.traces.length ?? 1];
  let [at, row] = [-1, 0];
  canvas.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && at >= 0) zoomTo(spans[at]);
    if (event.key === "Escape") hideTooltip();
    /** @param {View} span */
    const isInView = (span) => span.to > view.from && span.from < view.to;
    const [move, first, last] = [moves[event.key], spans.findIndex(isInView), spans.findLastIndex(isInView)];
    if (!move || first < 0) return;
    event.preventDefault();
    [at, row] = [Math.max(first, Math.min(last, at + move[0])), Math.max(0, Math.min(rows - 1, row + move[1]))];
    const time = (Math.max(view.from, spans[at].from) + Math.min(view.to, spans[at].to)) / 2;
    const [box, down] = [canvas.getBoundingClientRect(), (row + 0.5) / rows];
    const clientX = box.left + MARGIN.left + ((time - view.from) / (view.to - view.from)) * (box.width - MARGIN.left - MARGIN.right);
    say(plot ? describe(plot, { time, down, pixel: 0 }) : [nameOf(data.windows[at])], { clientX, clientY: box.top + down * box.height });
  });
}

/** Lets a drag zoom in, and a click on a window's bar zoom to it.
 * @param {HTMLCanvasElement} canvas
 * @param {PointerEvent} press */
function drag(canvas, press) {
  const [selection, box, dragging] = [element("selection"), canvas.getBoundingClientRect(), new AbortController()];
  /** @param {PointerEvent} event */
  const move = (event) => {
    const [left, width] = [Math.min(press.clientX, event.clientX), Math.abs(event.clientX - press.clientX)];
    selection.style.cssText = `left:${left}px; width:${width}px; top:${box.top}px; height:${box.height}px`;
  };
  /** @param {PointerEvent} event */
  const release = (event) => {
    dragging.abort();
    selection.style.cssText = "";
    if (event.type === "pointercancel") return;
    const [first, last] = [locate(canvas, press), locate(canvas, event)];
    if (Math.abs(event.clientX - press.clientX) > 4) {
      // A drag that stays among the labels covers no time.
      if (Math.abs(last.time - first.time) > 4 * last.pixel) zoom(Math.min(first.time, last.time), Math.max(first.time, last.time));
    } else if (!plotOf(canvas)) {
      // Where windows share a lane, the one that was painted last is on top.
      const span = windowsAt(last).findLast((span) => lanes[data.windows.indexOf(span)] === Math.floor(last.down * laneCount));
      if (span) zoomTo(span);
    } else {
      showTooltip(canvas, event);
    }
  };
  addEventListener("pointermove", move, dragging);
  addEventListener("pointerup", release, dragging);
  addEventListener("pointercancel", release, dragging);
}

for (const canvas of canvases) {
  const plot = plotOf(canvas);
  const rows = plot?.traces.length ?? 0;
  const height = !plot ? 20 * laneCount : plot.heat ? rows * Math.min(24, Math.ceil(190 / rows)) : 125;
  canvas.style.height = `${height + MARGIN.top + MARGIN.bottom}px`;
  canvas.addEventListener("pointerdown", (event) => event.button === 0 && drag(canvas, event));
  canvas.addEventListener("pointermove", (event) => showTooltip(canvas, event));
  // A finger leaves as soon as it lifts, so what a tap shows stays until the next.
  canvas.addEventListener("pointerleave", (event) => event.pointerType !== "touch" && hideTooltip());
  canvas.addEventListener("blur", hideTooltip);
  listenToKeys(canvas);
  canvas.addEventListener("dblclick", () => zoom(whole.from, whole.to));
}

/** How far each button moves the two ends of the view, in lengths of the view. */
const MOVES = { earlier: [-0.5, -0.5], later: [0.5, 0.5], closer: [0.25, -0.25], further: [-0.5, 0.5] };
for (const [id, [from, to]] of Object.entries(MOVES)) {
  element(id).onclick = () => zoom(view.from + from * (view.to - view.from), view.to + to * (view.to - view.from));
}
element("whole").onclick = () => zoom(whole.from, whole.to);
statisticMenu.onchange = redraw;
document.documentElement.style.setProperty("--heat", [0, 0.25, 0.5, 0.75, 1].map(heatColour).join());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
addEventListener("resize", redraw);
addEventListener("toggle", redraw, { capture: true });
addEventListener("hashchange", followAddress);
followAddress();
