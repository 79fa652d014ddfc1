// The console's HTTP API, and the shapes of what it gives.

/**
 * @typedef {{count: number, p50: number, p99: number, max: number}} Times In seconds.
 *
 * @typedef {object} Stage
 * @property {string} type
 * @property {string} device
 * @property {Times} [latency_s]
 * @property {Times} [end_to_end_s]
 * @property {number} [deadline_s]
 * @property {number} [deadline_misses]
 * @property {number} [overflowed_items]
 * @property {number} [paused_frames]
 * @property {number} [criticality]
 * @property {number} [overruns]
 * @property {number} [shed_frames]
 * @property {number} [degraded_frames]
 *
 * @typedef {{time_s: number, to: number, cause: string, stage?: string, frame?: number}} ModeChange
 * @typedef {{mode: number, time_s: number[], change_count: number, changes: ModeChange[]}} Modes
 *
 * @typedef {{from: string, to: string, policy: string, dropped: number, unmatched: number}} Link
 *
 * @typedef {object} Run
 * @property {Record<string, Stage>} stages In an order in which only feedback leads backwards.
 * @property {Link[]} links
 * @property {number} elapsed_s
 * @property {number} frames
 * @property {number} dropped_frames
 * @property {number} unmatched_frames
 * @property {number} frames_with_gaps
 * @property {number} deadline_misses
 * @property {number} underruns
 * @property {Modes} [modes] Only where there are budgets, and once the run has begun.
 *
 * @typedef {object} Option
 * @property {"number" | "integer" | "flag" | "choice"} kind
 * @property {number | string | boolean | null} [value]
 * @property {string} help
 * @property {string} [unit]
 * @property {string} [choices] As in "a|b".
 *
 * @typedef {object} File
 * @property {string} path
 * @property {number} rows
 * @property {number} bytes
 * @property {number} dropped_frames
 * @property {string} [error]
 *
 * @typedef {{recording: boolean, files: File[]}} Recording
 *
 * @typedef {object} Status
 * @property {"running" | "paused" | "ended" | "failed"} state
 * @property {string} title
 * @property {string} [error]
 * @property {Run} run
 * @property {Record<string, {kind: string, source: string}>} views
 * @property {Record<string, Record<string, Option>>} options
 * @property {Record<string, Recording>} recordings
 */

const TIMEOUT_MS = 8000;

/** A request that the server answered, and refused. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} path @param {RequestInit} request @returns {Promise<any>} */
async function call(path, request) {
  const reply = await fetch(`api/v1/${path}`, request);
  const body = reply.status === 204 ? null : await reply.json();
  if (!reply.ok) throw new Refusal(reply.status, body.error);
  return body;
}

/** @param {string} path @returns {Promise<any>} Null if there is nothing new. */
export const get = (path) => call(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });

/** @param {string} path @param {object} [body] */
export const post = (path, body = {}) =>
  call(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
