/** What a person does on the canvas, as edits of the open flow. */

import * as edits from "../flow/edits";
import { freeName, type Point, readFlow, usualName } from "../flow/flow";
import { inlineObject, quote, setValue } from "../flow/json";
import { arrange, completeLayout, snap } from "../flow/layout";
import { type Hop, spellHop } from "../flow/links";
import { current, edit, portsIn } from "./document";
import { show } from "./ui";

const PASTE_OFFSET = 40;

/** Units that were arranged automatically get their coordinates too, so the picture stays. */
const placed = (text: string, points: Iterable<[string, Point]>) =>
  edits.place(text, new Map([...current().diagram.points, ...points]));

export const move = (points: Map<string, Point>) =>
  edit((text) => placed(text, points), `move ${[...points.keys()]}`);

export function addUnit(type: string, at: Point): string {
  const name = freeName(usualName(type), current().flow.units);
  const unit = inlineObject([["type", quote(type)]]);
  edit((text) => placed(setValue(text, ["units", name], unit), [[name, snap(at)]]));
  return name;
}

export function link(hop: Hop) {
  const written = spellHop(hop);
  if (!current().diagram.hops.has(written)) edit((text) => edits.addLinks(text, [written]));
}

export function erase(units: string[], links: string[]) {
  const portsOf = portsIn(current());
  edit((text) => {
    const unlinked = edits.removeHops(text, portsOf, (hop) => links.includes(spellHop(hop)));
    return edits.removeUnits(unlinked, new Set(units), portsOf);
  });
}

export function rename(old: string, name: string) {
  const { points } = current().diagram;
  points.set(name, points.get(old) as Point);
  edit((text) => edits.renameUnit(text, old, name));
  show({ side: { unit: name } });
}

export function tidy() {
  const { ports, hops } = current().diagram;
  edit((text) => edits.place(text, arrange(ports, [...hops.values()])));
}

export function copy(units: string[]): string {
  const { flow, diagram } = current();
  const points = new Map([...diagram.points].filter(([name]) => units.includes(name)));
  return edits.excerpt(flow, points, portsIn(current()));
}

/** Add the units of a flow's text, and return their new names. */
export function paste(copied: string): string[] {
  const other = readFlow(copied);
  if (other.units.size === 0) return [];
  const { text, names } = edits.merge(current().flow, other);
  const bare = new Map([...names.keys()].map((name) => [name, { inputs: [], outputs: [] }]));
  const points = [...completeLayout(bare, [], other.layout)];
  const taken = new Set([...current().diagram.points.values()].map(({ x, y }) => `${x} ${y}`));
  let by = 0;
  while (points.some(([, { x, y }]) => taken.has(`${x + by} ${y + by}`))) by += PASTE_OFFSET;
  const moved = points.map(([old, { x, y }]): [string, Point] => [
    names.get(old) as string,
    { x: x + by, y: y + by },
  ]);
  edit(() => placed(text, moved));
  return [...names.values()];
}
