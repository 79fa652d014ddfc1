// Polls the run, and shows what state it is in. A request follows only when the last was answered,
// so a slow browser or network just gets fewer frames.
import { Refusal, get, post } from "./api.js";
import { byId, counted, setText } from "./dom.js";
import { GraphPanel } from "./graph.js";
import { LatencyPanel } from "./latency.js";
import { LossesPanel } from "./losses.js";
import { ModesPanel } from "./modes.js";
import { OptionsPanel } from "./options.js";
import { Panels } from "./panels.js";
import { RecordingsPanel } from "./recordings.js";

/** @typedef {import("./api.js").Status} Status */

const STATUS_PERIOD_MS = 250;
const VIEW_PERIOD_MS = 100;
const RETRY_PERIOD_MS = 1000;
const STATES = {
  starting: "Starting",
  running: "Running",
  paused: "Paused",
  ended: "Ended",
  failed: "Failed",
  lost: "Connection lost",
};

/** @type {keyof typeof STATES} */
let state = "starting";
const isLive = () => state === "running" || state === "paused";
const isOver = () => state === "ended" || state === "failed";

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {keyof typeof STATES} next @param {string} [notice] */
function enter(next, notice = "") {
  document.body.dataset.state = state = next;
  setText(byId("state"), STATES[state]);
  setText(byId("pause"), state === "paused" ? "Resume" : "Pause");
  setText(byId("notice"), notice);
  byId("notice").hidden = !notice;
  for (const control of document.querySelectorAll(".control"))
    control.toggleAttribute("disabled", !isLive());
}

/**
 * Null if it cannot be had, which the page then says.
 * @returns {Promise<Status | null>}
 */
async function fetchStatus() {
  try {
    return await get("status");
  } catch (error) {
    if (!(error instanceof Refusal))
      enter("lost", "The connection is lost, so what is shown is old. Trying again…");
    else if (error.status !== 503) enter("lost", `The server says: ${error.message}`);
    await sleep(RETRY_PERIOD_MS);
    return null;
  }
}

/** @param {Status} status */
function showHeader({ state: next, error, run }) {
  const clock = [run.elapsed_s / 60, run.elapsed_s % 60].map((part) => `${Math.floor(part)}`);
  const frames = counted(run.frames, "frame");
  setText(byId("figures"), `${frames} in ${clock[0]} min ${clock[1].padStart(2, "0")} s`);
  if (next === "failed") enter(next, `The run has failed: ${error}`);
  else enter(next, next === "ended" ? "The run has ended. These are its last frames." : "");
}

/** @param {Panels} panels */
async function followViews(panels) {
  while (!isOver()) {
    const wanted = isLive() && !document.hidden;
    await Promise.all([sleep(VIEW_PERIOD_MS), wanted && panels.refresh()]);
  }
  await panels.refresh();
}

/** @param {Status} first */
async function follow(first) {
  document.title = `${first.title} · Chirpline`;
  setText(byId("title"), first.title);
  const panels = new Panels(first.views);
  const ofRun = [new LatencyPanel(), new GraphPanel(first.run)];
  const options = new OptionsPanel(first.options);
  const recordings = new RecordingsPanel(first.recordings);
  const losses = new LossesPanel();
  const modes = new ModesPanel();
  /** @param {Status} status */
  const show = (status) => {
    showHeader(status);
    options.update(status.options);
    recordings.update(status.recordings);
    for (const panel of [panels, ...ofRun, losses, modes]) panel.update(status.run);
  };
  show(first);
  followViews(panels);
  while (!isOver()) {
    await sleep(STATUS_PERIOD_MS);
    const status = await fetchStatus();
    if (status && state === "lost") return location.reload(); // it may be another run by now
    if (status) show(status);
  }
}

// If this fails, the next status says why.
byId("pause").onclick = () => post(state === "paused" ? "resume" : "pause").catch(() => {});
history.replaceState(null, "", location.pathname); // a cookie has taken the token's place
let status = null;
while (!status) status = await fetchStatus();
await follow(status);
