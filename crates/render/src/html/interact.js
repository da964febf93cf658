// Zooming and tooltips. Users' text reaches the page only as text content, or painted on a canvas.

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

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
 * @param {MouseEvent} event */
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

/** @param {HTMLCanvasElement} canvas
 * @param {MouseEvent} event */
function showTooltip(canvas, event) {
  const [tooltip, plot, place] = [element("tooltip"), plotOf(canvas), locate(canvas, event)];
  const windows = windowsAt(place).slice(0, 6);
  const named = windows.map(({ name, state, from, to }) => `${state} window ${name}, ${Number((to - from).toPrecision(4))} s`);
  tooltip.textContent = [...(plot ? describe(plot, place) : []), ...named].join("\n");
  tooltip.hidden = !tooltip.textContent;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20))}px`;
  tooltip.style.top = `${Math.min(event.clientY + 14, innerHeight - tooltip.offsetHeight)}px`;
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
      zoom(Math.min(first.time, last.time), Math.max(first.time, last.time));
    } else if (!plotOf(canvas)) {
      const span = windowsAt(last).find((span) => lanes[data.windows.indexOf(span)] === Math.floor(last.down * laneCount));
      if (span) zoom(span.from - (span.to - span.from) / 20, span.to + (span.to - span.from) / 20);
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
  canvas.addEventListener("pointerleave", () => (element("tooltip").hidden = true));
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
