// A camera's picture, as large as fits.
import { addPanel, count, html, setText } from "./dom.js";
import { isShed } from "./modes.js";
import { Plot } from "./plot.js";

export class PicturePanel {
  #pixels = html("canvas");
  /** @type {number | undefined} */
  #frame;
  #shed = false;

  /** @param {string} name */
  constructor(name) {
    this.views = [name];
    this.panel = addPanel("plots", "picture", "Camera");
    this.plot = new Plot(this.panel.box, () => this.draw());
  }

  /** @param {{frame: number, width: number, height: number, rgb: string}} view */
  take({ frame, width, height, rgb }) {
    const bytes = atob(rgb);
    const image = new ImageData(width, height);
    for (let i = 0; i < image.data.length; i++)
      image.data[i] = i % 4 === 3 ? 255 : bytes.charCodeAt(i - (i >> 2));
    Object.assign(this.#pixels, { width, height });
    this.#pixels.getContext("2d")?.putImageData(image, 0, 0);
    this.#frame = frame;
  }

  /** @param {import("./api.js").Run} run */
  update(run) {
    const was = this.#shed;
    this.#shed = isShed(run, this.views[0]);
    if (this.#shed !== was) this.draw();
  }

  draw() {
    const { plot } = this;
    const frame = this.#frame !== undefined && `frame ${count(this.#frame)}`;
    const words = [this.views[0], frame, this.#shed && "shed"];
    setText(this.panel.caption, words.filter(Boolean).join(" · "));
    if (!frame) return plot.wait();
    plot.clear({ left: 0, top: 4, right: 0, bottom: 0 }, "panel");
    const { top, width, height } = plot.area;
    const scale = Math.min(width / this.#pixels.width, height / this.#pixels.height);
    const [across, down] = [scale * this.#pixels.width, scale * this.#pixels.height];
    plot.pen.imageSmoothingEnabled = scale < 2; // enlarged, it shows the pixels that stages get
    plot.pen.globalAlpha = this.#shed ? 0.35 : 1;
    plot.pen.drawImage(this.#pixels, (width - across) / 2, top + (height - down) / 2, across, down);
    plot.canvas.ariaLabel = `The picture of ${this.views[0]}`;
  }
}
