// Each stage's latency, and that of each end of the graph, against the deadline.
import { addPanel, duration, setText } from "./dom.js";
import { drives, edgesOf, layOut } from "./graph_layout.js";
import { Plot, colour } from "./plot.js";

/**
 * @typedef {import("./api.js").Run} Run
 * @typedef {import("./api.js").Times} Times
 * @typedef {{label: string, times?: Times, deadlineS?: number, whole?: boolean}} Row
 */

const LEAST_ROW_HEIGHT = 13;
const LABEL_LETTERS = 19;
const MOST_ROWS = 20; // with more, the panel is wide, and has columns
const LEAST_COLUMN_WIDTH = 320;

/**
 * For each stage, the shortest deadline that its frames must meet, if any.
 * @param {Run} run
 */
export function deadlinesOf(run) {
  const names = Object.keys(run.stages);
  const deadlines = new Map(names.map((name) => [name, run.stages[name].deadline_s]));
  const edges = edgesOf(run).filter(drives);
  for (let pass = 0; pass < names.length; pass++)
    for (const { from, to } of edges) {
      const later = deadlines.get(to);
      if (later) deadlines.set(from, Math.min(deadlines.get(from) ?? later, later));
    }
  return deadlines;
}

/**
 * Latency starts after a source, whose work comes before its frame is due, unless it is in a loop.
 * @param {Run} run
 */
function rowsOf(run) {
  const deadlines = deadlinesOf(run);
  /** @type {Row[]} */
  const rows = [];
  const fed = edgesOf(run).flatMap(({ to, link }) => (link.policy === "feedback" ? to : []));
  for (const [name, { layer }] of layOut(run, drives)) {
    const { latency_s, end_to_end_s, deadline_s } = run.stages[name];
    if (layer || fed.includes(name))
      rows.push({ label: name, times: latency_s, deadlineS: deadlines.get(name) });
    if (end_to_end_s)
      rows.push({ label: "end to end", times: end_to_end_s, deadlineS: deadline_s, whole: true });
  }
  return rows;
}

export class LatencyPanel {
  /** @type {Row[]} */
  #rows = [];

  constructor() {
    const { box, caption } = addPanel("plots", "latency", "Latency");
    setText(caption, "median, 99% and worst since the start");
    this.box = box;
    this.plot = new Plot(box, () => this.#draw());
  }

  /** @param {Run} run */
  update(run) {
    this.#rows = rowsOf(run);
    this.box.classList.toggle("wide", this.#rows.length > MOST_ROWS);
    const longest = Math.max(...this.#columns().map((rows) => rows.length));
    this.plot.canvas.style.minHeight = `${longest * LEAST_ROW_HEIGHT + 54}px`;
    this.#draw();
  }

  /** An end stays under its stage. */
  #columns() {
    const rows = this.#rows;
    const room = Math.floor(this.plot.canvas.clientWidth / LEAST_COLUMN_WIDTH);
    const length = rows.length > MOST_ROWS ? Math.max(room, 1) : 1;
    const start = (/** @type {number} */ column) => {
      const index = Math.ceil((column * rows.length) / length);
      return column && rows[index]?.whole ? index + 1 : index;
    };
    return Array.from({ length }, (_, i) => rows.slice(start(i), start(i + 1)));
  }

  /** The axis is logarithmic, since stages differ by decades. */
  #drawAxis() {
    const { plot } = this;
    const { left, top, width, height } = plot.area;
    const marksS = this.#rows.flatMap(({ times, deadlineS }) => [times?.max ?? 0, deadlineS ?? 0]);
    const to = Math.log10(2 * Math.max(...marksS, 5e-4));
    const from = Math.min(Math.floor(to) - 3, -5);
    plot.spans = [{ label: "Latency", unit: "ms", from, to }];
    for (let decade = from; decade <= to; decade++) {
      const x = plot.x(decade);
      plot.line([[x, top], [x, top + height]], colour("grid"));
      plot.text(`${Number(`1e${decade + 3}`)}`, x, top + height + 13);
    }
    plot.text("Latency (ms)", left + width / 2, top + height + 29, "center", colour("text"));
    plot.canvas.ariaLabel = "Latency (ms) of each stage";
  }

  /** @param {Row} row @param {number} y Of its middle. @param {number} pitch */
  #drawRow({ label, times, deadlineS, whole }, y, pitch) {
    const { plot } = this;
    const { left, width } = plot.area;
    const at = (/** @type {number} */ seconds) => Math.max(plot.x(Math.log10(seconds)), left);
    const short = label.length > LABEL_LETTERS ? `${label.slice(0, LABEL_LETTERS - 1)}…` : label;
    const ink = colour(whole ? "text" : "muted");
    plot.text(short, left - 7, y, "right", ink);
    if (times) {
      const late = (/** @type {number} */ seconds) => seconds > (deadlineS ?? Infinity);
      const fill = colour(late(times.p99) ? "bad" : whole ? "good" : "accent");
      const thickness = Math.min(0.6 * pitch, 14);
      const worst = at(times.max);
      plot.line([[left, y], [at(times.p99), y]], `${fill}66`, thickness);
      plot.line([[left, y], [at(times.p50), y]], fill, thickness);
      plot.line([[at(times.p99), y], [worst, y]], `${fill}66`);
      plot.line([[worst, y - 3], [worst, y + 3]], late(times.max) ? colour("bad") : fill, 1.5);
      plot.text(duration(times.p99), left + width + 7, y, "left", ink);
    }
    if (deadlineS) {
      const x = at(deadlineS);
      plot.line([[x, y - pitch / 2], [x, y + pitch / 2]], colour("warning"), 1.5);
    }
  }

  /**
   * From the shortest on, leaving out any that would cover another.
   * @param {Row[]} rows
   */
  #labelDeadlines(rows) {
    const { plot } = this;
    const deadlinesS = rows.flatMap(({ deadlineS }) => deadlineS ?? []).sort((a, b) => a - b);
    let takenTo = -Infinity;
    deadlinesS.forEach((deadlineS, i) => {
      const half = plot.pen.measureText(duration(deadlineS)).width / 2;
      const x = Math.max(plot.x(Math.log10(deadlineS)), plot.area.left);
      if (x - half < takenTo) return;
      const label = `${i ? "" : "deadline "}${duration(deadlineS)}`;
      plot.text(label, x + half, plot.area.top - 8, "right", colour("warning"));
      takenTo = x + half + 4;
    });
  }

  #draw() {
    const { plot } = this;
    const columns = this.#columns();
    const letters = Math.max(10, ...this.#rows.map(({ label }) => label.length));
    const [before, after] = [12 + 6.2 * Math.min(letters, LABEL_LETTERS), 56];
    plot.clear({ left: 0, top: 18, right: 0 }, "panel");
    const { top, height } = plot.area;
    const each = plot.area.width / columns.length;
    const pitch = height / Math.max(...columns.map((rows) => rows.length));
    columns.forEach((rows, column) => {
      const [left, width] = [column * each + before, Math.max(each - before - after, 1)];
      plot.fill({ left, top, width, height });
      this.#drawAxis();
      rows.forEach((row, i) => this.#drawRow(row, top + (i + 0.5) * pitch, pitch));
      plot.text("99%", left + width + 7, top - 8, "left");
      this.#labelDeadlines(rows);
    });
  }
}
