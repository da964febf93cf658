// The data that timelines.rs embeds, and how to put it in words.

/**
 * @typedef {{label: string, cells: string}} PackedTrace
 * @typedef {{tile: string | null, units: string, heat: boolean, section: number, traces: PackedTrace[]}} PackedPlot
 * @typedef {{id: number, name: string, state: string, from: number, to: number}} Span
 * @typedef {object} Data
 * @property {number} epochMs The wall clock at second 0.
 * @property {number} seconds
 * @property {number[][]} edges For each section, the seconds between which its cells lie.
 * @property {string[]} reasons Why a cell is doubtful. The first stands for no doubt.
 * @property {Span[]} windows
 * @property {PackedPlot[]} plots
 *
 * @typedef {"low" | "mean" | "high"} Statistic
 * @typedef {Record<Statistic, number> & {reason: number}} Cell Its figures are NaN where nothing was measured.
 * @typedef {{label: string, cells: Cell[]}} Trace
 * @typedef {{tile: string | null, units: string, heat: boolean, traces: Trace[], edges: number[]}} Plot
 */

/** @type {Data} */
const data = JSON.parse(document.getElementById("data")?.textContent ?? "");

/** A cell is three floats of five hexadecimal digits each, and two more for its reason.
 * @param {string} text
 * @returns {Cell[]} */
function unpack(text) {
  const bits = new DataView(new ArrayBuffer(4));
  /** @param {number} at */
  const float = (at) => {
    bits.setUint32(0, parseInt(text.slice(at, at + 5), 16) << 12);
    return bits.getFloat32(0);
  };
  const cells = [];
  for (let at = 0; at < text.length; at += 17) {
    cells.push({ low: float(at), mean: float(at + 5), high: float(at + 10), reason: parseInt(text.slice(at + 15, at + 17), 16) });
  }
  return cells;
}

/** @type {Plot[]} */
const plots = data.plots.map((plot) => ({
  ...plot,
  edges: data.edges[plot.section],
  traces: plot.traces.map(({ label, cells }) => ({ label, cells: unpack(cells) })),
}));

/** Three digits and a prefix, such as `116 GB/s`.
 * @param {number} value
 * @param {string} units */
function quantity(value, units) {
  if (Number.isNaN(value)) return "no value";
  if (units === "%") return `${Number((value * 100).toPrecision(3))}%`;
  const rounded = Number(value.toPrecision(3));
  const power = Math.min(5, Math.max(0, Math.floor(Math.log10(Math.abs(rounded)) / 3)));
  return `${Number((rounded / 1000 ** power).toPrecision(3))} ${" kMGTP"[power].trim()}${units}`.trim();
}

/** A time since the start, precise enough to tell it from one a `step` away.
 * @param {number} seconds
 * @param {number} step */
function elapsed(seconds, step) {
  const decimals = Math.min(9, Math.max(0, Math.ceil(-Math.log10(step) - 1e-9)));
  if (data.seconds < 600) return `${seconds.toFixed(decimals)} s`;
  const rounded = Number(seconds.toFixed(decimals));
  const minutes = `${Math.floor(rounded / 3600)}:${String(Math.floor(rounded / 60) % 60).padStart(2, "0")}`;
  return step >= 60 ? `${minutes} h` : `${minutes}:${(rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0")}`;
}

/** The least of 1, 2 and 5 times a power of ten that reaches `rough`.
 * @param {number} rough */
function roundStep(rough) {
  const decade = 10 ** Math.floor(Math.log10(rough));
  return decade * ([1, 2, 5].find((n) => n * decade >= rough) ?? 10);
}

/** The same for seconds, which count in sixties.
 * @param {number} rough */
function roundTimeStep(rough) {
  if (rough <= 10) return roundStep(rough);
  const steps = [15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14400, 21600, 43200];
  return steps.find((step) => step >= rough) ?? 86400 * roundStep(Math.max(1, rough / 86400));
}
