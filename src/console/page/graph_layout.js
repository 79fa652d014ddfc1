// Places a pipeline's stages on a grid: along the flow by layer, and across it by lane.

/**
 * @typedef {{layer: number, lane: number}} Cell
 * @typedef {{from: string, to: string, link: import("./api.js").Link}} Edge Between stages.
 */

/** @param {import("./api.js").Run} run @returns {Edge[]} */
export function edgesOf({ stages, links }) {
  // An end is STAGE or STAGE.PORT, and the stages that the runtime inserts have dots of their own.
  const stageOf = (/** @type {string} */ end) =>
    Object.hasOwn(stages, end) ? end : end.slice(0, end.lastIndexOf("."));
  return links.map((link) => ({ from: stageOf(link.from), to: stageOf(link.to), link }));
}

/** Whether its frames start the next stage, which waits for them. @param {Edge} edge */
export const drives = ({ link }) => link.policy === "block" || link.policy === "drop";

/**
 * The longest path goes straight, and each branch takes the nearest places beside it that are free.
 * @param {import("./api.js").Run} run @param {(edge: Edge) => boolean} [counts]
 * @returns {Map<string, Cell>} Branch by branch.
 */
export function layOut(run, counts = ({ link }) => link.policy !== "feedback") {
  const names = Object.keys(run.stages);
  const edges = edgesOf(run).filter(counts);
  const layers = new Map(names.map((name) => [name, 0]));
  const remaining = new Map(layers); // stages on the longest path onwards
  for (let pass = 0; pass < names.length; pass++)
    for (const { from, to } of edges) {
      layers.set(to, Math.max(Number(layers.get(to)), Number(layers.get(from)) + 1));
      remaining.set(from, Math.max(Number(remaining.get(from)), Number(remaining.get(to)) + 1));
    }
  /** @type {Map<string, Cell>} */
  const cells = new Map();
  const taken = new Set();
  /** @param {string} name @param {number} lane */
  const place = (name, lane) => {
    const layer = Number(layers.get(name));
    while (taken.has(`${layer} ${lane}`)) lane++;
    taken.add(`${layer} ${lane}`);
    cells.set(name, { layer, lane });
    const next = edges.filter(({ from }) => from === name).map(({ to }) => to);
    next.sort((a, b) => Number(remaining.get(b)) - Number(remaining.get(a)));
    next.forEach((to, i) => cells.has(to) || place(to, i ? lane + 1 : lane));
  };
  for (const name of names) if (!layers.get(name)) place(name, 0);
  return cells;
}
