// The mode, and what overruns and shedding have cost each stage. A run without budgets has no panel.
import { addPanel, count, counted, duration, html, setText } from "./dom.js";

/** @typedef {import("./api.js").Run} Run */

/** @param {import("./api.js").Stage} stage */
const costOf = ({ overruns, shed_frames, degraded_frames }) =>
  [
    overruns && counted(overruns, "overrun"),
    shed_frames && `${count(shed_frames)} shed`,
    degraded_frames && `${count(degraded_frames)} degraded`,
  ]
    .filter(Boolean)
    .join(", ");

/** @param {import("./api.js").ModeChange} change */
const spell = ({ time_s, to, cause, stage, frame = 0 }) =>
  `To mode ${to} at ${duration(time_s)}: ` +
  (stage ? `${stage} overran at frame ${count(frame)}` : cause);

/**
 * Whether the mode keeps a view's stage from some frames, or all.
 * @param {Run} run @param {string} view
 */
export function isShed({ modes, stages }, view) {
  const { criticality = 0, shed_frames = 0 } = stages[view.split(".")[0]] ?? {};
  return shed_frames > 0 && criticality < (modes?.mode ?? 0);
}

export class ModesPanel {
  /** @type {ReturnType<typeof addPanel> | undefined} */
  #panel;
  /** @type {Map<string, HTMLElement>} */
  #rows = new Map();
  #list = html("div");
  #last = html("p", { class: "note" });

  /** @param {string} label @param {string} value @param {boolean} marked */
  #show(label, value, marked) {
    let row = this.#rows.get(label);
    if (!row) {
      row = html("div", { class: "row" }, html("span", {}, label), html("span"));
      this.#rows.set(label, row);
      this.#list.append(row);
    }
    setText(row.children[1], value);
    row.classList.toggle("lost", marked);
  }

  /** @param {Run} run */
  update({ modes, stages }) {
    if (!modes) return;
    if (!this.#panel) {
      this.#panel = addPanel("side", "modes", "Mode");
      this.#panel.box.append(this.#list, this.#last);
    }
    setText(this.#panel.caption, `now ${modes.mode}; ${counted(modes.change_count, "change")}`);
    modes.time_s.forEach((seconds, mode) =>
      this.#show(`In mode ${mode}`, duration(seconds), mode > 0 && mode === modes.mode),
    );
    for (const [name, stage] of Object.entries(stages))
      if (costOf(stage)) this.#show(name, costOf(stage), false);
    setText(this.#last, modes.changes.slice(-1).map(spell).join(""));
  }
}
