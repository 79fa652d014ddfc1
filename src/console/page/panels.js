// Gives each of a pipeline's views its panel, and keeps them fed.
import { get } from "./api.js";
import { MapPanel } from "./panel_map.js";
import { MonitorsPanel } from "./panel_monitors.js";
import { PicturePanel } from "./panel_picture.js";
import { PlanPanel } from "./panel_plan.js";
import { ScrollPanel } from "./panel_scroll.js";

/**
 * @typedef {object} Panel
 * @property {string[]} views The names of those that it takes.
 * @property {(view: any, name: string) => void} take
 * @property {() => void} draw
 * @property {(run: import("./api.js").Run) => void} [update]
 * @property {boolean} [moving] It must be drawn even if nothing new has come.
 */

/** @param {import("./api.js").Status["views"]} views @returns {Panel[]} */
function createPanels(views) {
  /**
   * The names of one kind of view.
   * @param {string} kind @param {string} [like] Of one source.
   */
  const named = (kind, like) =>
    Object.keys(views).filter(
      (name) => views[name].kind === kind && (!like || views[name].source === views[like].source),
    );
  const pointsFor = (/** @type {string} */ name) => named("points", name).slice(-1);
  const tracked = named("tracks").flatMap(pointsFor);
  const planOf = (/** @type {string[]} */ names) => new PlanPanel(names, !!named("picture").length);
  return [
    ...named("picture").map((name) => new PicturePanel(name)),
    ...named("map").map((name) => new MapPanel(name, pointsFor(name)[0])),
    ...named("tracks").map((name) => planOf([...pointsFor(name), name])),
    ...named("points").flatMap((name) => (tracked.includes(name) ? [] : planOf([name]))),
    ...named("strip").map((name) => new ScrollPanel(name, "strip")),
    ...named("spectrogram").map((name) => new ScrollPanel(name, "spectrogram")),
    ...(named("verdict").length ? [new MonitorsPanel(named("verdict"))] : []),
  ];
}

export class Panels {
  /**
   * The last that came of each view.
   * @type {Map<string, number>}
   */
  #revisions;
  #panels;

  /** @param {import("./api.js").Status["views"]} views */
  constructor(views) {
    this.#panels = createPanels(views);
    this.#revisions = new Map(this.#panels.flatMap(({ views }) => views.map((name) => [name, 0])));
  }

  /** @param {import("./api.js").Run} run */
  update(run) {
    for (const panel of this.#panels) panel.update?.(run);
  }

  /** Fetches what is new, and draws it. No call may begin before the last has ended. */
  async refresh() {
    // A request that fails is left for the next round; main.js says when the server has gone.
    const names = [...this.#revisions.keys()];
    const paths = names.map((name) => `views/${name}?after=${this.#revisions.get(name)}`);
    const fetched = await Promise.all(paths.map((path) => get(path).catch(() => null)));
    names.forEach((name, i) => fetched[i] && this.#revisions.set(name, fetched[i].revision));
    for (const panel of this.#panels) {
      const fresh = panel.views.filter((name) => fetched[names.indexOf(name)]);
      for (const name of fresh) panel.take(fetched[names.indexOf(name)], name);
      if (fresh.length || panel.moving) panel.draw();
    }
  }
}
