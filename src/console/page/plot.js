// A canvas with labelled axes. Lengths are in CSS pixels.
import { html } from "./dom.js";

/**
 * @typedef {{left: number, top: number, width: number, height: number}} Area
 * @typedef {{label: string, unit: string, from: number, to: number}} Span From left, or from below.
 */

const style = getComputedStyle(document.documentElement);
const MARGINS = { left: 54, top: 8, right: 66, bottom: 36 };

/** @param {string} name Of a colour in style.css. */
export const colour = (name) => style.getPropertyValue(`--${name}`);

/**
 * The least of 1, 2, 5, 10, 20 and so on that reaches `value`.
 * @param {number} value
 */
export function roundStep(value) {
  const decade = 10 ** Math.floor(Math.log10(value));
  return decade * ([1, 2, 5].find((step) => step * decade >= value) ?? 10);
}

/**
 * Round values within a span.
 * @param {Span} span @param {number} most
 */
export function ticks({ from, to }, most) {
  const step = roundStep(Math.abs(to - from) / Math.max(most, 2));
  const first = Math.ceil(Math.min(from, to) / step);
  const length = Math.floor(Math.max(from, to) / step) - first + 1;
  return Array.from({ length }, (_, i) => Number(((first + i) * step).toPrecision(12)));
}

/** @param {number} value */
const spell = (value) => `${value}`.replace("-", "−");

export class Plot {
  /**
   * @param {HTMLElement} parent
   * @param {() => void} draw Called when the canvas has changed its size.
   */
  constructor(parent, draw) {
    this.canvas = html("canvas", { role: "img" });
    this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    /** @type {Area} */
    this.area = { left: 0, top: 0, width: 1, height: 1 };
    /**
     * The spans of the last axes.
     * @type {Span[]}
     */
    this.spans = [];
    parent.append(this.canvas);
    new ResizeObserver(draw).observe(this.canvas);
  }

  /**
   * Starts a picture.
   * @param {Partial<typeof MARGINS>} [margins] @param {string} [ground] A colour's name.
   */
  clear(margins, ground) {
    const { left, top, right, bottom } = { ...MARGINS, ...margins };
    const { canvas, pen } = this;
    const { clientWidth: width, clientHeight: height } = canvas;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    const [across, down] = [Math.max(width - left - right, 1), Math.max(height - top - bottom, 1)];
    this.fill({ left, top, width: across, height: down }, ground);
  }

  /**
   * Makes this the area that is drawn in.
   * @param {Area} area
   */
  fill(area, ground = "plot") {
    this.area = area;
    this.pen.fillStyle = colour(ground);
    this.pen.fillRect(area.left, area.top, area.width, area.height);
  }

  /** Starts one that has nothing to show yet. */
  wait() {
    this.clear();
    const { left, top, width, height } = this.area;
    this.text("Waiting for the first frame", left + width / 2, top + height / 2);
  }

  /** @param {number} value On the horizontal axis. */
  x(value) {
    const { from, to } = this.spans[0];
    return this.area.left + (this.area.width * (value - from)) / (to - from);
  }

  /** @param {number} value On the vertical axis. */
  y(value) {
    const { from, to } = this.spans[1];
    return this.area.top + (this.area.height * (to - value)) / (to - from);
  }

  /**
   * @param {string} text @param {number} x @param {number} y Of its middle.
   * @param {CanvasTextAlign} [align] @param {string} [fill]
   */
  text(text, x, y, align = "center", fill = colour("muted")) {
    Object.assign(this.pen, { fillStyle: fill, textAlign: align, textBaseline: "middle" });
    this.pen.fillText(text, x, y);
  }

  /** @param {number[][]} points Each [x, y]. @param {string} stroke @param {number} [width] */
  line(points, stroke, width = 1) {
    Object.assign(this.pen, { strokeStyle: stroke, lineWidth: width, lineJoin: "round" });
    this.pen.beginPath();
    for (const [x, y] of points) this.pen.lineTo(x, y);
    this.pen.stroke();
  }

  /**
   * Runs `draw`, whose marks stay within the axes.
   * @param {() => void} draw
   */
  inside(draw) {
    const { left, top, width, height } = this.area;
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(left, top, width, height);
    this.pen.clip();
    draw();
    this.pen.restore();
  }

  /** @param {Span} span @param {number} x */
  #upright({ label, unit }, x) {
    this.pen.save();
    this.pen.translate(x, this.area.top + this.area.height / 2);
    this.pen.rotate(-Math.PI / 2);
    this.text(`${label} (${unit})`, 0, 0, "center", colour("text"));
    this.pen.restore();
  }

  /**
   * Draws the axes, which `x` and `y` then follow.
   * @param {Span} across @param {Span} up
   */
  axes(across, up) {
    this.spans = [across, up];
    const { left, top, width, height } = this.area;
    const bottom = top + height;
    for (const value of ticks(across, width / 55)) {
      const x = this.x(value);
      this.line([[x, bottom], [x, bottom + 4]], colour("muted"));
      this.text(spell(value), x, bottom + 13);
    }
    for (const value of ticks(up, height / 28)) {
      const y = this.y(value);
      this.line([[left - 4, y], [left, y]], colour("muted"));
      this.text(spell(value), left - 7, y, "right");
    }
    const [acrossName, upName] = this.spans.map(({ label, unit }) => `${label} (${unit})`);
    this.text(acrossName, left + width / 2, bottom + 29, "center", colour("text"));
    this.#upright(up, 7);
    this.canvas.ariaLabel = `${upName} against ${acrossName}`;
  }

  /** @param {Span} span @param {string[]} stops Evenly spaced colours, from below. */
  colourBar(span, stops) {
    const { left, top, width, height } = this.area;
    const x = left + width + 10;
    const gradient = this.pen.createLinearGradient(0, top + height, 0, top);
    stops.forEach((stop, i) => gradient.addColorStop(i / (stops.length - 1), stop));
    this.pen.fillStyle = gradient;
    this.pen.fillRect(x, top, 9, height);
    for (const value of ticks(span, height / 28)) {
      const y = top + (height * (span.to - value)) / (span.to - span.from);
      this.text(spell(value), x + 13, y, "left");
    }
    this.#upright(span, x + 49);
    this.canvas.ariaLabel += `, coloured by ${span.label} (${span.unit})`;
  }
}
