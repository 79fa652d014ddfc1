// Each integrity monitor's state.
import { addPanel, counted, duration, html, setText } from "./dom.js";
import { isShed } from "./modes.js";

/**
 * @typedef {object} Verdict As the API gives it.
 * @property {boolean} alarm
 * @property {boolean} suspect
 * @property {number | null} measure
 * @property {number} checks
 * @property {number} suspects
 * @property {number | null} first_alarm_s
 */

/** @param {Verdict | undefined} verdict @param {boolean} shed @returns {string[]} And its class. */
function stateOf(verdict, shed) {
  if (verdict?.alarm) return [`alarm at ${duration(verdict.first_alarm_s ?? 0)}`, "bad"];
  if (shed) return ["shed", "warning"];
  if (!verdict) return ["waiting", ""];
  return verdict.suspect ? ["suspect", "warning"] : ["clear", "good"];
}

export class MonitorsPanel {
  /** @type {Map<string, Verdict>} */
  #verdicts = new Map();
  /** @type {string[]} */
  #shed = [];
  #rows;

  /** @param {string[]} names */
  constructor(names) {
    this.views = names;
    this.panel = addPanel("side", "monitors", "Monitors");
    this.#rows = names.map((name) =>
      html("div", { class: "row" }, html("span", {}, name), html("span")),
    );
    this.panel.box.append(...this.#rows);
    this.draw();
  }

  /** @param {Verdict} view @param {string} name */
  take(view, name) {
    this.#verdicts.set(name, view);
  }

  /** @param {import("./api.js").Run} run */
  update(run) {
    this.#shed = this.views.filter((name) => isShed(run, name));
    this.draw();
  }

  draw() {
    this.views.forEach((name, i) => {
      const verdict = this.#verdicts.get(name);
      const [text, level] = stateOf(verdict, this.#shed.includes(name));
      const row = this.#rows[i];
      setText(row.children[1], text);
      row.children[1].className = `verdict ${level}`;
      if (!verdict) return;
      const { suspects, checks, measure } = verdict;
      row.title = `${suspects} of ${counted(checks, "check")} failed; the measure is ${measure}`;
    });
  }
}
