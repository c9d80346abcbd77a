// Draws the topology from left to right, each bolt one column after the last that it reads.

import { count, percent, rate, svg } from './dom.js';

const WIDTH = 200, HEIGHT = 84, GAP_X = 76, GAP_Y = 22, MARGIN = 2;

function layOut(components) {
  const nodes = new Map();
  const columns = [];
  for (const component of components) { // they come after those that they read
    const column = Math.max(0, ...(component.reads ?? []).map((name) => nodes.get(name).column + 1));
    const node = { ...component, column };
    nodes.set(component.name, node);
    (columns[column] ??= []).push(node);
  }
  const rows = Math.max(...columns.map((column) => column.length));
  for (const column of columns) {
    column.forEach((node, row) => {
      node.x = MARGIN + node.column * (WIDTH + GAP_X);
      node.y = MARGIN + (row + (rows - column.length) / 2) * (HEIGHT + GAP_Y);
    });
  }
  return { nodes, width: columns.length * (WIDTH + GAP_X) - GAP_X + 2 * MARGIN, height: rows * (HEIGHT + GAP_Y) - GAP_Y + 2 * MARGIN };
}

function edge(from, to) {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
  const bend = GAP_X / 2;
  return svg('path', { class: `edge ${to.rate > 0 ? 'flowing' : ''}`, d: `M${x1} ${y1} C${x1 + bend} ${y1} ${x2 - bend} ${y2} ${x2} ${y2}` });
}

function box(node) {
  const [left, right, bar] = [14, WIDTH - 14, WIDTH - 28];
  const end = { x: right, 'text-anchor': 'end' };
  const alarm = node.breaker && node.breaker !== 'closed' ? ['bad', 'breaker open'] : node.bottleneck ? ['warn', 'bottleneck'] : null;
  return svg('g', { class: node.spout ? 'spout' : node.bottleneck ? 'bottleneck' : '', transform: `translate(${node.x} ${node.y})` },
    svg('title', {}, node.name),
    svg('rect', { class: 'box', width: WIDTH, height: HEIGHT, rx: node.spout ? 22 : 9 }),
    svg('text', { class: 'name', x: left, y: 24 }, node.name.length > 15 ? `${node.name.slice(0, 14)}…` : node.name),
    svg('text', { class: 'quiet', y: 24, ...end }, `×${node.tasks}`),
    svg('text', { x: left, y: 46 }, rate(node.rate)),
    alarm ? svg('text', { class: alarm[0], y: 46, ...end }, alarm[1]) : !node.spout && svg('text', { class: 'quiet', y: 46, ...end }, `${percent(node.capacity)} busy`),
    node.spout ? svg('text', { class: 'quiet', x: left, y: 67 }, `${count(node.pending)} pending`) : [
      svg('rect', { class: 'track', x: left, y: 60, width: bar, height: 6, rx: 3 }),
      svg('rect', { class: 'load', x: left, y: 60, width: bar * node.capacity, height: 6, rx: 3 }),
    ]);
}

export function graph(components) {
  const { nodes, width, height } = layOut(components);
  const all = [...nodes.values()];
  return svg('svg', { width, height, role: 'img', 'aria-label': 'The spouts and bolts' },
    all.flatMap((node) => (node.reads ?? []).map((name) => edge(nodes.get(name), node))),
    all.map(box));
}
