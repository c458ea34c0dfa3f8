/** The edits that the canvas makes. Each takes a flow file's text and gives the new one. */

import { type Flow, freeName, type Point, readFlow } from "./flow";
import * as json from "./json";
import {
  type Hop,
  hopsOf,
  mapStops,
  type PortsOf,
  readEndpoint,
  spellHop,
  withoutHops,
} from "./links";
import { variablesIn } from "./renaming";

export function place(text: string, points: Map<string, Point>): string {
  const { layout, tree } = readFlow(text);
  const moved = [...points].filter(([name, { x, y }]) => {
    const old = layout.get(name);
    return old?.x !== x || old.y !== y;
  });
  const written = new Map(json.members(json.find(tree, ["layout"])));
  function spell([name, { x, y }]: [string, Point]): json.Member {
    const node = layout.has(name) && written.get(name);
    const old = node ? json.source(text, node) : "[0, 0]";
    return [
      name,
      json.setValue(json.setValue(old, [0], `${Math.round(x)}`), [1], `${Math.round(y)}`),
    ];
  }
  return json.setMembers(text, ["layout"], moved.map(spell));
}

export const addLinks = (text: string, links: string[]) =>
  json.append(text, ["links"], links.map(json.quote));

export function removeHops(text: string, portsOf: PortsOf, goes: (hop: Hop) => boolean): string {
  const links = json.find(json.parse(text), ["links"]);
  if (links?.type !== "array") return text;
  return json.rewrite(text, links, (node, written) => {
    const link = json.textOf(node);
    if (link === undefined) return [written];
    const pieces = withoutHops(link, portsOf, goes);
    return pieces[0] === link ? [written] : pieces.map(json.quote);
  });
}

export function removeUnits(text: string, names: Set<string>, portsOf: PortsOf): string {
  let now = removeHops(text, portsOf, (h) => names.has(h.source.unit) || names.has(h.target.unit));
  now = json.removeAll(json.removeAll(now, ["units"], names), ["layout"], names);
  const alert = json.textOf(json.find(json.parse(now), ["on_error"]));
  return alert && names.has(readEndpoint(alert).unit) ? json.remove(now, ["on_error"]) : now;
}

/** The members of a top-level object, as they are written. */
const sectionOf = (flow: Flow, key: string) =>
  json
    .members(json.find(flow.tree, [key]))
    .map(([name, node]): json.Member => [name, json.source(flow.text, node)]);

/** Give a flow the variables that some units use and that it lacks, as another flow has them. */
function withVariables(text: string, units: json.Member[], from: Flow): string {
  const used = new Set(units.flatMap(([, unit]) => variablesIn(unit)));
  const tree = json.parse(text);
  const missing = sectionOf(from, "variables").filter(
    ([name]) => used.has(name) && !json.find(tree, ["variables", name]),
  );
  return json.setMembers(text, ["variables"], missing);
}

/** Some units, their variables and the links among them, as a flow of their own. */
export function excerpt(flow: Flow, points: Map<string, Point>, portsOf: PortsOf): string {
  const units = sectionOf(flow, "units").filter(([name]) => points.has(name));
  const links = flow.links
    .flatMap((link) => hopsOf(link, portsOf))
    .filter((hop) => points.has(hop.source.unit) && points.has(hop.target.unit));
  const text = json.setMembers('{\n  "units": {}\n}\n', ["units"], units);
  return place(addLinks(withVariables(text, units, flow), links.map(spellHop)), points);
}

/** Add another flow's units, links and variables. The units get names that are free. */
export function merge(flow: Flow, other: Flow) {
  const taken = new Set(flow.units.keys());
  const names = new Map<string, string>();
  const units = sectionOf(other, "units").map(([old, unit]): json.Member => {
    const name = freeName(old, taken);
    taken.add(name);
    names.set(old, name);
    return [name, unit];
  });
  const rename = (stop: string) => stop.replace(/^[^.]*/, (unit) => names.get(unit) ?? unit);
  const links = other.links.map((link) => mapStops(link, rename));
  const text = withVariables(json.setMembers(flow.text, ["units"], units), units, other);
  return { text: addLinks(text, links), names };
}
