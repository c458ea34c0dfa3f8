/** Where units go when the file does not say. */

import dagre from "@dagrejs/dagre";
import type { Point } from "./flow";
import type { Hop, Ports } from "./links";

export const UNIT_WIDTH = 200;
export const GRID = 10;
const GAP = 40;
const USUAL_HEIGHT = 166;

interface Placed {
  ports: Map<string, Ports>;
  points: Map<string, Point>;
}

/** Mirrors the sizes in canvas.css. */
export const unitHeight = ({ inputs, outputs }: Ports) =>
  78 + 22 * Math.max(inputs.length, outputs.length, 1);

export const snap = ({ x, y }: Point) => ({
  x: Math.round(x / GRID) * GRID,
  y: Math.round(y / GRID) * GRID,
});

export function boundsOf(units: Map<string, Ports>, points: Map<string, Point>) {
  const xs = [...points.values()].flatMap(({ x }) => [x, x + UNIT_WIDTH]);
  const ys = [...points].flatMap(([name, { y }]) => [y, y + unitHeight(units.get(name) as Ports)]);
  const [x, y] = [Math.min(...xs), Math.min(...ys)];
  return { x, y, width: Math.max(...xs) - x, height: Math.max(...ys) - y };
}

/** Columns from left to right, along the links. */
export function arrange(units: Map<string, Ports>, hops: Hop[], top = 0): Map<string, Point> {
  const graph = new dagre.graphlib.Graph();
  graph.setGraph({ rankdir: "LR", nodesep: 30, ranksep: 90 });
  // dagre keeps nodes in plain objects, where a unit named "constructor" would already be.
  const id = (name: string) => `unit ${name}`;
  // All but the tallest units count as alike, so that their tops line up and links run straight.
  const heightOf = (ports: Ports) => Math.max(USUAL_HEIGHT, unitHeight(ports));
  for (const [name, ports] of units) {
    graph.setNode(id(name), { width: UNIT_WIDTH, height: heightOf(ports) });
  }
  const row = ({ source, target }: Hop) =>
    (units.get(source.unit)?.outputs.indexOf(source.port) ?? 0) +
    (units.get(target.unit)?.inputs.indexOf(target.port) ?? 0);
  for (const { source, target } of hops.toSorted((a, b) => row(a) - row(b)).toReversed()) {
    if (units.has(source.unit) && units.has(target.unit)) {
      graph.setEdge(id(source.unit), id(target.unit), {});
    }
  }
  dagre.layout(graph);
  return new Map(
    [...units].map(([name, ports]) => {
      const { x, y } = graph.node(id(name));
      return [name, snap({ x: x - UNIT_WIDTH / 2, y: top + y - heightOf(ports) / 2 })];
    }),
  );
}

/** A place for every unit: the known ones stay, and the rest are arranged below them. */
export function completeLayout(units: Map<string, Ports>, hops: Hop[], known: Map<string, Point>) {
  const placed = new Map([...known].filter(([name]) => units.has(name)));
  const rest = new Map([...units].filter(([name]) => !placed.has(name)));
  const { y, height } = boundsOf(units, placed);
  const top = placed.size ? y + height + GAP : 0;
  const all = rest.size ? new Map([...placed, ...arrange(rest, hops, top)]) : placed;
  return new Map([...units.keys()].map((name) => [name, all.get(name) as Point]));
}

/** Move a group of units, as one, to the first place from `wanted` downwards where it covers none. */
export function onFreeGround(group: Placed, wanted: Point, others: Placed): Map<string, Point> {
  const boxesOf = ({ ports, points }: Placed) =>
    [...points].map(([name, at]) => ({ ...at, height: unitHeight(ports.get(name) as Ports) }));
  const [moving, taken] = [boxesOf(group), boxesOf(others)];
  const corner = boundsOf(group.ports, group.points);
  const by = snap({ x: wanted.x - corner.x, y: wanted.y - corner.y });
  const covers = ({ x, y, height }: Point & { height: number }) =>
    taken.some(
      (other) =>
        Math.abs(other.x - x - by.x) < UNIT_WIDTH + GAP &&
        y + by.y < other.y + other.height + GAP &&
        other.y < y + by.y + height + GAP,
    );
  while (moving.some(covers)) by.y += GAP;
  return new Map([...group.points].map(([name, { x, y }]) => [name, { x: x + by.x, y: y + by.y }]));
}

/** The first spot, from the wanted one rightwards, that no unit covers. */
export function freeSpot(wanted: Point, taken: Point[]): Point {
  const spot = snap(wanted);
  const covers = ({ x, y }: Point) =>
    Math.abs(x - spot.x) < UNIT_WIDTH + GAP && Math.abs(y - spot.y) < 160;
  for (let other = taken.find(covers); other; other = taken.find(covers)) {
    spot.x = other.x + UNIT_WIDTH + 90;
  }
  return spot;
}
