/** The jobs that a job waits for and that wait for it, laid out by dagre. */
import { h } from '../core/dom.js';
import { count } from '../core/format.js';
import { library } from '../core/library.js';
import { read } from '../core/live.js';
import { href } from '../core/route.js';
import { card, when } from './frame.js';
import { STATES } from './labels.js';

/**
 * A job that the role may not read, or that has left history, has no queue.
 *
 * @typedef {{ id: string, state: string | null, queue: string | null, key: string | null }} Node
 * @typedef {{ nodes: Node[], edges: [from: string, to: string][] }} Graph
 * @typedef {typeof import('dagre')} Dagre
 */

const MAX_EDGES = 100;
const WIDTH = 184;
const HEIGHT = 66;

/** @type {{ edges: string, layout: import('dagre').graphlib.Graph } | undefined} */
let latest;

/** @type {WeakSet<Element>} */
const centred = new WeakSet();

/**
 * @param {Dagre} dagre
 * @param {Graph} graph
 */
function layOut(dagre, { nodes, edges }) {
  if (latest?.edges === String(edges)) return latest.layout;

  const layout = new dagre.graphlib.Graph().setGraph({
    rankdir: 'LR',
    nodesep: 14,
    ranksep: 48,
    marginx: 4,
    marginy: 4,
  });

  for (const { id } of nodes) layout.setNode(id, { width: WIDTH, height: HEIGHT });
  for (const [from, to] of edges) layout.setEdge(from, to, {});
  dagre.layout(layout);
  latest = { edges: String(edges), layout };
  return layout;
}

/**
 * Curves from the side of one box to the side of the other, through the lane that dagre has kept free.
 *
 * @param {import('dagre').graphlib.Graph} layout
 * @param {[string, string]} edge
 */
function arrow(layout, [from, to]) {
  const start = { x: layout.node(from).x + WIDTH / 2, y: layout.node(from).y };
  const end = { x: layout.node(to).x - WIDTH / 2, y: layout.node(to).y };
  const lane = layout.edge(from, to).points.slice(2, -2);
  const [first, last] = [lane[0], lane.at(-1)];
  const stops =
    first && last
      ? [{ x: first.x - WIDTH / 2, y: first.y }, { x: last.x + WIDTH / 2, y: last.y }, end]
      : [end];
  let path = `M${start.x} ${start.y}`;
  let at = start;

  for (const stop of stops) {
    const middle = (at.x + stop.x) / 2;

    path += `C${middle} ${at.y} ${middle} ${stop.y} ${stop.x} ${stop.y}`;
    at = stop;
  }
  return h('path.edge', { d: `${path}m-6 -4l6 4l-6 4` });
}

/**
 * @param {string} text
 * @param {number} room
 */
function shorten(text, room) {
  const characters = [...text];

  return characters.length > room ? `${characters.slice(0, room - 1).join('')}…` : text;
}

/**
 * @param {Node} node
 * @param {{ x: number, y: number }} centre
 * @param {boolean} current
 */
function box({ id, state, queue, key }, { x, y }, current) {
  return h(
    queue === null ? 'g.node' : 'a.node',
    {
      key: id,
      href: queue !== null && href('job', { id }),
      class: STATES[state ?? ''] ?? 'neutral',
      'aria-current': current && 'true',
      transform: `translate(${x - WIDTH / 2} ${y - HEIGHT / 2})`,
    },
    h('title', [`Job ${id}`, queue, key, state].filter(Boolean).join(', ')),
    h('rect', { width: WIDTH, height: HEIGHT, rx: 8 }),
    h('circle', { cx: 16, cy: 18, r: 4 }),
    h('text.node-name', { x: 28, y: 22 }, shorten(queue ?? 'Not visible', 20)),
    key !== null && h('text.node-key', { x: 28, y: 39 }, shorten(key, 24)),
    h(
      'text.node-note',
      { x: 28, y: key === null ? 39 : 55 },
      shorten(`${state ?? 'gone'} · #${id}`, 24),
    ),
  );
}

/**
 * Scrolls a new graph so that the job itself is in view.
 *
 * @param {Element} frame
 * @param {{ x: number, y: number }} centre
 */
function centreOnce(frame, { x, y }) {
  if (centred.has(frame)) return;
  centred.add(frame);
  frame.scrollTo(x - frame.clientWidth / 2, y - frame.clientHeight / 2);
}

/**
 * @param {Dagre} dagre
 * @param {Graph} graph
 * @param {string} id
 */
function picture(dagre, graph, id) {
  const layout = layOut(dagre, graph);
  const { width, height } = layout.graph();

  return h(
    'div.graph',
    { key: id, after: (/** @type {Element} */ frame) => centreOnce(frame, layout.node(id)) },
    h(
      'svg',
      { width, height, role: 'group', 'aria-label': 'Jobs, each after those that it waits for' },
      graph.edges.map((edge) => arrow(layout, edge)),
      graph.nodes.map((node) => box(node, layout.node(node.id), node.id === id)),
    ),
  );
}

/**
 * Nothing, for a job that is not part of a workflow.
 *
 * @param {string} id
 */
export function workflowCard(id) {
  /** @type {import('../core/live.js').Source<Graph>} */
  const source = read('job_graph', { id, limit: MAX_EDGES });
  const edges = source.data?.edges.length ?? 0;

  if (edges === 0 && !source.error) return null;
  return card(
    'Workflow',
    when(source, (graph) =>
      when(library('dagre.js', 'dagre', 'node-dagre-layout'), (dagre) => picture(dagre, graph, id)),
    ),
    edges === MAX_EDGES && h('p.muted', `Only the nearest ${count(MAX_EDGES)} links are shown`),
  );
}
