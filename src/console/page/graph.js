// The pipeline as boxes and arrows. A box's bar is full when its latency reaches the deadline. An
// end shows the latency of the whole way there, and a source, which works ahead, has no bar.
import { addPanel, count, duration, html, setText, svg } from "./dom.js";
import { edgesOf, layOut } from "./graph_layout.js";
import { deadlinesOf } from "./latency.js";

/** @typedef {import("./api.js").Run} Run */

const BOX = { width: 104, height: 44 };
const GAP = 22;
const NAME_LETTERS = 14;
const ARROW_HEAD = {
  id: "arrow",
  markerUnits: "userSpaceOnUse",
  markerWidth: 6,
  markerHeight: 6,
  refX: 6,
  refY: 3,
  orient: "auto",
};

export class GraphPanel {
  #holder = html("div", { class: "graph" });
  /**
   * What each stage and link does with new figures.
   * @type {((run: Run) => void)[]}
   */
  #updates = [];
  #run;

  /** @param {Run} run */
  constructor(run) {
    this.#run = run;
    const { box, caption } = addPanel("plots", "graph", "Pipeline");
    const timed = [...deadlinesOf(run).values()].some(Boolean);
    setText(caption, `99th percentile of latency${timed ? "; a full bar is the deadline" : ""}`);
    box.classList.add("wide");
    box.append(this.#holder);
    let width = 0;
    new ResizeObserver(() => {
      if (width !== this.#holder.clientWidth)
        requestAnimationFrame(() => this.#build((width = this.#holder.clientWidth)));
    }).observe(this.#holder);
  }

  /** @param {string} name @param {number[]} corner @param {number} [deadlineS] */
  #box(name, [x, y], deadlineS) {
    const { type, device } = this.#run.stages[name];
    const short = name.length > NAME_LETTERS ? `${name.slice(0, NAME_LETTERS - 1)}…` : name;
    const detail = svg("text", { x: 8, y: 30, class: "detail" });
    const room = { x: 8, y: 35, width: deadlineS ? BOX.width - 16 : 0, height: 4, rx: 2 };
    const bar = svg("rect", { ...room, width: 0, class: "bar" });
    const group = svg(
      "g",
      { transform: `translate(${x} ${y})`, class: device === "cpu" ? "stage" : "stage gpu" },
      svg("title", {}, `${name}: ${type} on ${device}`),
      svg("rect", { ...BOX, rx: 6, class: "box" }),
      svg("text", { x: 8, y: 16 }, short),
      detail,
      svg("rect", { ...room, class: "track" }),
      bar,
    );
    this.#updates.push(({ stages }) => {
      const { latency_s, end_to_end_s } = stages[name];
      const latencyS = (end_to_end_s ?? latency_s)?.p99;
      const share = deadlineS && latencyS ? latencyS / deadlineS : 0;
      const where = device === "cpu" ? "CPU" : "GPU";
      const suffix = end_to_end_s ? "in all" : `· ${where}`;
      setText(detail, latencyS === undefined ? where : `${duration(latencyS)} ${suffix}`);
      bar.setAttribute("width", `${room.width * Math.min(share, 1)}`);
      group.classList.toggle("late", share > 1);
    });
    return group;
  }

  /** @param {number} index @param {string} path */
  #arrow(index, path) {
    const title = svg("title");
    const loose = this.#run.links[index].policy !== "block";
    const arrow = svg("path", { d: path, class: loose ? "link loose" : "link" }, title);
    this.#updates.push(({ links }) => {
      const { from, to, policy, dropped, unmatched } = links[index];
      setText(title, `${from} → ${to}: ${policy}; ${count(dropped + unmatched)} frames lost`);
      arrow.classList.toggle("lost", dropped + unmatched > 0);
    });
    return arrow;
  }

  /**
   * It flows to the right if that nearly fits, and otherwise down.
   * @param {number} width
   */
  #build(width) {
    const cells = layOut(this.#run);
    const layers = 1 + Math.max(...[...cells.values()].map(({ layer }) => layer));
    const lanes = 1 + Math.max(...[...cells.values()].map(({ lane }) => lane));
    const down = layers * (BOX.width + GAP) > 1.2 * width && lanes < layers;
    /**
     * From along and across the flow to x and y.
     * @param {number} a @param {number} b
     */
    const turn = (a, b) => (down ? [b, a] : [a, b]);
    const [long, broad] = turn(BOX.width, BOX.height);
    const corner = (/** @type {string} */ name) => {
      const { layer = 0, lane = 0 } = cells.get(name) ?? {};
      return [1 + layer * (long + GAP), 0.6 * GAP + lane * (broad + 0.6 * GAP)];
    };
    this.#updates = [];
    const edges = edgesOf(this.#run);
    const arrows = edges.map(({ from, to }, index) => {
      const [[a, b], [c, d]] = [corner(from), corner(to)];
      if (b === d && c !== a + long + GAP) {
        // It goes round the boxes between its ends.
        const [start, end, over] = [a + 0.6 * long, c + 0.4 * long, b - 0.45 * GAP];
        const bends = [turn(start, over), turn(end, over), turn(end, d)];
        return this.#arrow(index, `M${turn(start, b)}L${bends.join(" ")}`);
      }
      // Curves stay apart, where right angles would run together into what looks like one link.
      const [start, end] = [b + broad / 2, d + broad / 2];
      const bends = [turn(a + long + GAP, start), turn(c - GAP, end), turn(c, end)];
      return this.#arrow(index, `M${turn(a + long, start)}C${bends.join(" ")}`);
    });
    const deadlines = deadlinesOf(this.#run);
    const boxes = [...cells].map(([name, { layer }]) => {
      const [along, across] = corner(name);
      const box = this.#box(name, turn(along, across), layer ? deadlines.get(name) : undefined);
      const own = arrows.filter((_, i) => edges[i].from === name || edges[i].to === name);
      box.onpointerenter = () => own.forEach((arrow) => arrow.classList.add("near"));
      box.onpointerleave = () => own.forEach((arrow) => arrow.classList.remove("near"));
      return box;
    });
    const head = svg("marker", ARROW_HEAD, svg("path", { d: "M0 0L6 3L0 6" }));
    const [x, y] = turn(layers * (long + GAP) - GAP + 2, lanes * (broad + 0.6 * GAP) + 2);
    const shown = Math.max(Math.min(x, width), 0.8 * x);
    this.#holder.replaceChildren(
      svg("svg", { viewBox: `0 0 ${x} ${y}`, width: shown }, head, ...arrows, ...boxes),
    );
    this.update(this.#run);
  }

  /** @param {Run} run */
  update(run) {
    this.#run = run;
    for (const update of this.#updates) update(run);
  }
}
