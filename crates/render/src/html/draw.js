// Paints one canvas for the span of time in view.

/** @typedef {{from: number, to: number}} View */

const MARGIN = { left: 76, right: 14, top: 8, bottom: 22 };
const INKS = ["--blue", "--orange", "--green", "--purple", "--grey"];
/** From dark to bright, so that the order survives colour blindness and printing. */
const HEAT = [[24, 28, 66], [52, 82, 150], [36, 150, 150], [130, 200, 95], [253, 226, 70]];
const LANES = 12;

/** @param {string} name */
function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}

/** @param {number} fraction */
function heatColour(fraction) {
  const place = Math.max(0, Math.min(0.9999, fraction)) * (HEAT.length - 1);
  const [below, above] = HEAT.slice(Math.floor(place));
  return `rgb(${below.map((channel, at) => Math.round(channel + (above[at] - channel) * (place % 1)))})`;
}

/** A cleared canvas with a time axis. */
class Sheet {
  /** @param {HTMLCanvasElement} canvas
   * @param {View} view */
  constructor(canvas, view) {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    this.view = view;
    this.width = canvas.clientWidth - MARGIN.left - MARGIN.right;
    this.height = canvas.clientHeight - MARGIN.top - MARGIN.bottom;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.translate(MARGIN.left, MARGIN.top);
    this.pen.font = "11px system-ui, sans-serif";
    this.pen.textBaseline = "middle";
    const step = roundTimeStep(((view.to - view.from) * 80) / Math.max(80, this.width));
    for (let tick = Math.ceil(view.from / step); tick * step <= view.to; tick++) {
      this.box(this.x(tick * step), 0, 1, this.height + 4, colour("--rule"));
      this.text(elapsed(tick * step, step), this.x(tick * step), this.height + 13, "center");
    }
  }

  /** @param {number} seconds */
  x(seconds) {
    const fraction = (seconds - this.view.from) / (this.view.to - this.view.from);
    return Math.round(Math.max(0, Math.min(1, fraction)) * this.width);
  }

  /** Never thinner than a pixel, so that nothing brief is lost.
   * @type {(x: number, y: number, width: number, height: number, fill: string | CanvasPattern) => void} */
  box = (x, y, width, height, fill) => {
    this.pen.fillStyle = fill;
    this.pen.fillRect(x, y, Math.max(1, width), Math.max(1, height));
  };

  /** @type {(text: string, x: number, y: number, align: CanvasTextAlign) => void} */
  text = (text, x, y, align) => {
    this.pen.fillStyle = colour("--faint");
    this.pen.textAlign = align;
    this.pen.fillText(text, x, y, MARGIN.left - 8);
  };

  /** A label that is too long for the margin goes on over its row.
   * @param {string} text
   * @param {number} y */
  rowLabel(text, y) {
    const { width } = this.pen.measureText(text);
    if (width < MARGIN.left + 8) return this.text(text, -6, y, "right");
    this.box(-MARGIN.left, y - 7, width + 8, 14, colour("--card"));
    Object.assign(this.pen, { fillStyle: colour("--faint"), textAlign: "left" });
    this.pen.fillText(text, 4 - MARGIN.left, y);
  }

  hatching() {
    const tile = new OffscreenCanvas(7, 7);
    const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
    pen.strokeStyle = colour("--hatch-line");
    pen.stroke(new Path2D("M-1 8L8-1M-1 1L1-1M6 8L8 6"));
    return /** @type {CanvasPattern} */ (this.pen.createPattern(tile, "repeat"));
  }

  windowsInView() {
    return data.windows.filter((span) => span.to >= this.view.from && span.from <= this.view.to);
  }

  /** The cells in view, with those that share a pixel joined, so that their extremes show.
   * @param {Cell[]} cells
   * @param {number[]} edges */
  strips(cells, edges) {
    /** @type {(Cell & {left: number, right: number, joined: number})[]} */
    const strips = [];
    cells.forEach((cell, at) => {
      if (edges[at + 1] <= this.view.from || edges[at] >= this.view.to) return;
      const [left, right, last] = [this.x(edges[at]), this.x(edges[at + 1]), strips.at(-1)];
      if (!last || last.right > last.left || right > left + 1) {
        strips.push({ ...cell, left, right, joined: 1 });
      } else if (Number.isNaN(last.mean)) {
        Object.assign(last, cell, { right, reason: last.reason });
      } else {
        Object.assign(last, { right, reason: last.reason || cell.reason });
        if (Number.isNaN(cell.mean)) return;
        last.mean += (cell.mean - last.mean) / ++last.joined;
        last.low = Math.min(last.low, cell.low);
        last.high = Math.max(last.high, cell.high);
      }
    });
    return strips;
  }
}

/** The least and greatest of the cells, taking in zero.
 * @param {Cell[][]} rows
 * @param {Statistic} upper */
function extent(rows, upper) {
  let [least, most] = [0, 0];
  for (const cell of rows.flat()) {
    if (cell.low < least) least = cell.low;
    if (cell[upper] > most) most = cell[upper];
  }
  return [least, most > least ? most : least + 1];
}

/** A line of means for each trace, in a band from its lowest to its highest.
 * @param {Sheet} sheet
 * @param {Plot} plot */
function drawLines(sheet, plot) {
  const { pen, width, height } = sheet;
  const rows = plot.traces.map((trace) => sheet.strips(trace.cells, plot.edges));
  const [least, most] = extent(rows, "high");
  const step = roundStep((most - least) / 4);
  const [first, last] = [Math.floor(least / step), Math.ceil(most / step)];
  /** @param {number} value */
  const y = (value) => (height * (last - value / step)) / (last - first);
  for (let tick = first; tick <= last; tick++) {
    sheet.box(0, Math.round(y(tick * step)), width, 1, colour("--rule"));
    sheet.text(tick ? quantity(tick * step, plot.units) : "0", -6, y(tick * step), "right");
  }

  // One path, so that nested windows do not darken the plot.
  const shade = new Path2D();
  for (const { from, to } of sheet.windowsInView()) shade.rect(sheet.x(from), 0, Math.max(1, sheet.x(to) - sheet.x(from)), height);
  pen.fillStyle = colour("--shade");
  pen.fill(shade);
  const doubts = new Path2D();
  for (const { left, right, reason } of rows.flat()) if (reason) doubts.rect(left, 0, Math.max(2, right - left), height);
  Object.assign(pen, { globalAlpha: 0.6, fillStyle: sheet.hatching() });
  pen.fill(doubts);

  rows.forEach((strips, row) => {
    const ink = colour(INKS[row % INKS.length]);
    pen.globalAlpha = 0.2;
    for (const { left, right, low, high } of strips) {
      if (high > low) sheet.box(left, y(high), right - left, y(low) - y(high), ink);
    }
    // The band is outlined, so that a spike of one pixel catches the eye.
    for (const statistic of /** @type {const} */ (["low", "high", "mean"])) {
      const line = new Path2D();
      strips.forEach((strip, at) => {
        if (Number.isNaN(strip.mean)) return;
        line[Number.isNaN(strips[at - 1]?.mean ?? NaN) ? "moveTo" : "lineTo"](strip.left, y(strip[statistic]));
        line.lineTo(Math.max(strip.right, strip.left + 1), y(strip[statistic]));
      });
      // The first is wider, so that it shows from under an equal one.
      const lineWidth = statistic !== "mean" ? 0.8 : row === 0 && rows.length > 1 ? 3 : 1.4;
      Object.assign(pen, { globalAlpha: 1, strokeStyle: ink, lineWidth, lineJoin: "round" });
      pen.stroke(line);
    }
  });
}

/** A row for each trace. Returns the values at the two ends of the colour scale.
 * @param {Sheet} sheet
 * @param {Plot} plot
 * @param {Statistic} statistic */
function drawHeat(sheet, plot, statistic) {
  const rows = plot.traces.map((trace) => sheet.strips(trace.cells, plot.edges));
  const [least, most] = extent(rows, statistic);
  const [pitch, hatching] = [sheet.height / rows.length, sheet.hatching()];
  const labelEvery = 2 ** Math.max(0, Math.ceil(Math.log2(13 / pitch)));
  rows.forEach((strips, row) => {
    const [top, bottom] = [Math.round(row * pitch), Math.round((row + 1) * pitch)];
    for (const strip of strips) {
      const { left, right, mean, reason } = strip;
      if (!Number.isNaN(mean)) sheet.box(left, top, right - left, bottom - top, heatColour((strip[statistic] - least) / (most - least)));
      if (reason) sheet.box(left, top, right - left, bottom - top, hatching);
    }
    if (row % labelEvery === 0) sheet.rowLabel(plot.traces[row].label, (top + bottom) / 2);
  });
  return [least, most];
}

/** The lane of each window: the first that is free, or else the last. */
const lanes = (() => {
  /** @type {number[]} */
  const busyUntil = [];
  return data.windows.map(({ from, to }) => {
    const free = busyUntil.findIndex((until) => until <= from);
    const lane = free < 0 ? Math.min(busyUntil.length, LANES - 1) : free;
    busyUntil[lane] = Math.max(to, busyUntil[lane] ?? 0);
    return lane;
  });
})();
const laneCount = Math.max(0, ...lanes) + 1;

/** A named bar for each window.
 * @param {Sheet} sheet */
function drawWindows(sheet) {
  const [pen, pitch] = [sheet.pen, sheet.height / laneCount];
  const inView = new Set(sheet.windowsInView());
  data.windows.forEach((span, at) => {
    if (!inView.has(span)) return;
    const [left, width] = [sheet.x(span.from), sheet.x(span.to) - sheet.x(span.from)];
    sheet.box(left, lanes[at] * pitch, width - 1, pitch - 2, colour("--window"));
    Object.assign(pen, { fillStyle: colour("--text"), textAlign: "left" });
    const label = [`${span.name} #${span.id}`, `#${span.id}`].find((text) => pen.measureText(text).width < width - 8);
    if (label) pen.fillText(label, left + 4, (lanes[at] + 0.5) * pitch - 1);
  });
}
