// Points and tracks from above, in the fixed frame: x is up the screen, and y to the left. Beside
// a camera it is turned to the radar's own axes, so that the two look the same way.
import { addPanel, counted, html, setText } from "./dom.js";
import { Plot, colour, roundStep } from "./plot.js";
import { paletteOf } from "./raster.js";

/**
 * @typedef {{position_m: number[], forward: number[], left: number[], up: number[]}} Pose
 *
 * @typedef {object} List As the API gives it.
 * @property {"points" | "tracks"} kind
 * @property {number} time_s
 * @property {number} found
 * @property {number} [max_range_m]
 * @property {Pose} [ego]
 * @property {Record<string, (number | null)[]>} items By column.
 *
 * @typedef {{x: number, y: number, timeS: number}} Place
 * @typedef {import("./plot.js").Area} Box
 */

/** @type {Pose} */
const AT_REST = { position_m: [0, 0, 0], forward: [1, 0, 0], left: [0, 1, 0], up: [0, 0, 1] };
const VELOCITY_STOPS = ["#3d9bff", "#c8d2dc", "#ff6b52"];
const VELOCITY_BYTES = new Uint8Array(paletteOf(VELOCITY_STOPS).buffer);
const TRACK_COLOURS = ["#5fd39a", "#f2b84b", "#c79bff", "#4cc9e8", "#ff8fc2", "#c3e35c"];
const TRAIL_S = 5;
const TRAIL_PLACES = 100;
const LEAD_S = 1; // an arrow ends where its track will be after this long
const LABELLED_TRACKS = 16; // with more, labels are bare numbers, which may overlap
const STILL_M_PER_S = 0.25; // and so is that of a track that is slower than this

/** @param {number[]} place */
const boxAround = ([x, y]) => ({ left: x - 4.5, top: y - 4.5, width: 9, height: 9 });

/** @param {Box} a @param {Box} b */
const overlap = (a, b) =>
  Math.max(a.left, b.left) < Math.min(a.left + a.width, b.left + b.width) &&
  Math.max(a.top, b.top) < Math.min(a.top + a.height, b.top + b.height);

export class PlanPanel {
  /** @type {{points?: List, tracks?: List}} */
  #lists = {};
  /**
   * By track number.
   * @type {Map<number, Place[]>}
   */
  #trails = new Map();
  #reachM = 1;
  #speed = 1; // at the ends of the colour bar
  #zoom = 1;
  #turned;
  #axes = AT_REST; // of the screen

  /**
   * @param {string[]} names Of a view of points, one of tracks, or both.
   * @param {boolean} turned
   */
  constructor(names, turned) {
    this.#turned = turned;
    this.views = names;
    this.panel = addPanel("plots", "plan", "Plan view");
    this.plot = new Plot(this.panel.box, () => this.draw());
    this.#addZoom("−", "Zoom out", 1 / Math.SQRT2);
    this.#addZoom("+", "Zoom in", Math.SQRT2);
  }

  /** @param {string} sign @param {string} title @param {number} factor */
  #addZoom(sign, title, factor) {
    const button = html("button", { class: "small", title, "aria-label": title }, sign);
    button.onclick = () => {
      this.#zoom = Math.min(Math.max(this.#zoom * factor, 1 / 8), 64);
      this.draw();
    };
    this.panel.heading.append(button);
  }

  /** @param {List} list */
  take(list) {
    this.#lists[list.kind] = list;
    const { track = [], x_m, y_m, range_m, velocity_m_per_s } = list.items;
    this.#reachM = list.max_range_m ?? Math.max(this.#reachM, ...range_m.map(Number));
    if (list.kind === "points") {
      const fastest = Math.max(...velocity_m_per_s.map((value) => Math.abs(value ?? 0)));
      this.#speed = Math.max(0.99 * this.#speed, fastest, 1);
      return;
    }
    const before = this.#trails;
    this.#trails = new Map();
    track.map(Number).forEach((number, i) => {
      const kept = (before.get(number) ?? []).filter(({ timeS }) => timeS > list.time_s - TRAIL_S);
      const now = { x: x_m[i] ?? NaN, y: y_m[i] ?? NaN, timeS: list.time_s };
      this.#trails.set(number, [...kept.slice(-TRAIL_PLACES), now]);
    });
  }

  /**
   * Where a place in the fixed frame is on the screen.
   * @param {number} x @param {number} y
   */
  #at(x, y) {
    const { position_m, forward, left } = this.#axes;
    const along = (/** @type {number[]} */ axis) =>
      (x - position_m[0]) * axis[0] + (y - position_m[1]) * axis[1];
    const { plot } = this;
    return /** @type {[number, number]} */ ([plot.x(along(left)), plot.y(along(forward))]);
  }

  /**
   * The same, for a place as the radar sees it.
   * @param {Pose} pose @param {number[]} place
   */
  #seenAt({ position_m, forward, left, up }, [x, y, z = 0]) {
    const along = (/** @type {number} */ i) =>
      position_m[i] + x * forward[i] + y * left[i] + z * up[i];
    return this.#at(along(0), along(1));
  }

  /**
   * The half circle ahead of the radar.
   * @param {Pose} pose @param {number} rangeM
   */
  #arc(pose, rangeM) {
    return Array.from({ length: 61 }, (_, i) => {
      const angle = (i / 60 - 0.5) * Math.PI;
      return this.#seenAt(pose, [rangeM * Math.cos(angle), rangeM * Math.sin(angle)]);
    });
  }

  /** @param {Pose} pose @param {number} reachM @param {number} pixelM */
  #drawGrid(pose, reachM, pixelM) {
    const { plot } = this;
    const stepM = roundStep(reachM / 6);
    for (let rangeM = stepM; rangeM < 1.6 * reachM; rangeM += stepM)
      plot.line(this.#arc(pose, rangeM), colour("grid"));
    const ends = this.#arc(pose, 2 * reachM).filter((_, i) => i % 10 === 0); // every 30 degrees
    for (const end of ends) plot.line([this.#seenAt(pose, [0, 0]), end], colour("grid"));
    const marker = [[5, 0], [-4, 5], [-4, -5], [5, 0]];
    const corners = marker.map(([x, y]) => this.#seenAt(pose, [x * pixelM, y * pixelM]));
    plot.line(corners, colour("text"), 1.5);
  }

  /**
   * A point without an angle could be anywhere on its arc.
   * @param {List} list
   */
  #drawPoints({ items, ego = AT_REST }) {
    const { pen } = this.plot;
    items.range_m.forEach((rangeM, i) => {
      const share = 0.5 + (items.velocity_m_per_s[i] ?? 0) / (2 * this.#speed);
      const level = 4 * Math.round(255 * Math.min(Math.max(share, 0), 1));
      const bytes = VELOCITY_BYTES.subarray(level, level + 3).join(" ");
      const [x, y, z] = [items.x_m[i], items.y_m[i], items.z_m[i]];
      if (x === null || y === null)
        return this.plot.line(this.#arc(ego, rangeM ?? 0), `rgb(${bytes} / 0.5)`);
      pen.fillStyle = `rgb(${bytes})`;
      pen.beginPath();
      pen.arc(...this.#seenAt(ego, [x, y, z ?? 0]), 2.2, 0, 2 * Math.PI);
      pen.fill();
    });
  }

  /** @param {number[]} from @param {number[]} to @param {string} stroke */
  #drawArrow(from, to, stroke) {
    const angle = Math.atan2(to[1] - from[1], to[0] - from[0]);
    const barb = (/** @type {number} */ turn) => [
      to[0] - 5 * Math.cos(angle + turn),
      to[1] - 5 * Math.sin(angle + turn),
    ];
    if (Math.hypot(to[0] - from[0], to[1] - from[1]) > 7)
      this.plot.line([from, to, barb(0.5), to, barb(-0.5)], stroke, 1.5);
  }

  /**
   * At the first corner of a mark where it covers nothing, which it then takes.
   * @param {string} label @param {number[]} mark @param {string} fill @param {Box[]} taken
   */
  #drawLabel(label, [x, y], fill, taken) {
    const { pen } = this.plot;
    const width = pen.measureText(label).width + 4;
    const corners = [x + 7, x - 7 - width].flatMap((left) =>
      [y - 17, y + 5].map((top) => ({ left, top, width, height: 12 })),
    );
    const box = corners.find((own) => !taken.some((other) => overlap(own, other))) ?? corners[0];
    taken.push(box);
    pen.fillStyle = `${colour("plot").trim()}c0`;
    pen.fillRect(box.left, box.top, width, box.height);
    this.plot.text(label, box.left + 2, box.top + 6, "left", fill);
  }

  /** @param {List} list */
  #drawTracks({ items }) {
    const { plot } = this;
    const crowded = this.#trails.size > LABELLED_TRACKS;
    const tracks = [...this.#trails].map(([number, trail], i) => {
      const { x, y } = trail[trail.length - 1];
      const [vx, vy] = [items.vx_m_per_s[i] ?? 0, items.vy_m_per_s[i] ?? 0];
      const speed = Math.hypot(vx, vy);
      const bare = crowded || speed < STILL_M_PER_S;
      return {
        label: bare ? `#${number}` : `#${number}  ${speed.toFixed(1)} m/s`,
        stroke: TRACK_COLOURS[number % TRACK_COLOURS.length],
        trail: trail.map((place) => this.#at(place.x, place.y)),
        mark: this.#at(x, y),
        tip: this.#at(x + vx * LEAD_S, y + vy * LEAD_S),
      };
    });
    const taken = tracks.flatMap(({ mark, tip }) => [boxAround(mark), boxAround(tip)]);
    for (const { trail, stroke } of tracks) plot.line(trail, `${stroke}70`, 2);
    for (const { label, mark, stroke } of tracks)
      this.#drawLabel(label, mark, stroke, crowded ? [] : taken);
    for (const { mark, tip, stroke } of tracks) {
      const { left, top, width, height } = boxAround(mark);
      this.#drawArrow(mark, tip, stroke);
      Object.assign(plot.pen, { strokeStyle: stroke, lineWidth: 1.5 });
      plot.pen.strokeRect(left, top, width, height);
    }
  }

  draw() {
    const { plot } = this;
    const { points, tracks } = this.#lists;
    if (!points && !tracks) return plot.wait();
    plot.clear(points ? {} : { right: 12 });
    const pose = tracks?.ego ?? points?.ego ?? AT_REST;
    const reachM = this.#reachM / this.#zoom;
    const { width, height } = plot.area;
    const pixelM = reachM * Math.max(1.06 / height, 1.2 / width);
    this.#axes = this.#turned ? pose : AT_REST;
    const shown = this.#turned ? AT_REST : pose; // the radar, on the screen's axes
    const [x, y] = [0, 1].map((i) => shown.position_m[i] + 0.49 * reachM * shown.forward[i]);
    const [across, up] = [(pixelM * width) / 2, (pixelM * height) / 2];
    const moves = shown !== AT_REST;
    plot.axes(
      { label: moves ? "y" : "y, left", unit: "m", from: y + across, to: y - across },
      { label: moves ? "x" : "x, forward", unit: "m", from: x - up, to: x + up },
    );
    plot.inside(() => {
      this.#drawGrid(pose, reachM, pixelM);
      if (points) this.#drawPoints(points);
      if (tracks) this.#drawTracks(tracks);
    });
    const speeds = { label: "Radial velocity", unit: "m/s", from: -this.#speed, to: this.#speed };
    if (points) plot.colourBar(speeds, VELOCITY_STOPS);
    const found = [
      points && counted(points.found, "point"),
      tracks && counted(tracks.found, "track"),
    ];
    setText(this.panel.caption, [this.views.at(-1), ...found].filter(Boolean).join(" · "));
  }
}
