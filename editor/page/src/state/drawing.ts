/** What a person does on the canvas, as edits of the open flow. */

import { draw } from "../flow/diagram";
import * as edits from "../flow/edits";
import { freeName, type Point, readFlow, usualName } from "../flow/flow";
import { inlineObject, type Path, quote, renameKey, setValue } from "../flow/json";
import { arrange, boundsOf, onFreeGround, snap } from "../flow/layout";
import { type Hop, spellHop } from "../flow/links";
import { mentionsOf, redirectOutput, renameUnit, renameVariable } from "../flow/renaming";
import { current, edit, portsIn, typeNamed } from "./document";
import { whereOf } from "./problems";
import { notify, show, useUi } from "./ui";

const MENTIONS_SHOWN = 3;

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
  const kept = new Map(points).set(name, points.get(old) as Point);
  edit((text) => renameUnit(text, old, name), "", kept);
  const { side } = useUi.getState();
  if (side && side !== "flow") show({ side: { unit: name, openedAs: side.openedAs ?? old } });
  const places = mentionsOf(current().flow.text, old).map(whereOf);
  if (places.length === 0) return;
  const more = places.length > MENTIONS_SHOWN ? ` and ${places.length - MENTIONS_SHOWN} more` : "";
  const listed = places.slice(0, MENTIONS_SHOWN).join(", ") + more;
  notify(`"${old}" is still written in ${listed}. Change it there if it means this unit.`, true);
}

/** Whether a unit has this output because of its settings, as a Switch has one for each case. */
function isOwnOutput(unit: string, port: string) {
  const { flow, diagram } = current();
  const usual = typeNamed(current(), flow.units.get(unit)?.type)?.outputs;
  return diagram.ports.get(unit)?.outputs.includes(port) && !usual?.includes(port);
}

/** Rename a key of a mapping. If it names a variable or an output, its uses follow. */
export function renameEntry(mapping: Path, old: string, name: string) {
  const unit = String(mapping[1]);
  edit((text) => {
    if (whereOf(mapping) === "variables") return renameVariable(text, old, name);
    const renamed = renameKey(text, [...mapping, old], name);
    return isOwnOutput(unit, old) ? redirectOutput(renamed, unit, old, name) : renamed;
  });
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

/** Add the units of a flow's text, and return their new names. `aim` says where their corner goes. */
export function paste(copied: string, aim: (corner: Point) => Point): string[] {
  const other = readFlow(copied);
  if (other.units.size === 0) return [];
  const state = current();
  const group = draw(other, (name) => typeNamed(state, other.units.get(name)?.type), new Map());
  const points = onFreeGround(group, aim(boundsOf(group.ports, group.points)), state.diagram);
  const { text, names } = edits.merge(state.flow, other);
  const renamed = [...points].map(([old, at]): [string, Point] => [names.get(old) as string, at]);
  edit(() => placed(text, renamed));
  return [...names.values()];
}
