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

export function place(text: string, points: Map<string, Point>): string {
  const { layout } = readFlow(text);
  const moved = [...points].filter(([name, { x, y }]) => {
    const old = layout.get(name);
    return old?.x !== x || old.y !== y;
  });
  const spell = ({ x, y }: Point) => `[${Math.round(x)}, ${Math.round(y)}]`;
  return json.setMembers(
    text,
    ["layout"],
    moved.map(([name, point]) => [name, spell(point)]),
  );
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

export function renameUnit(text: string, old: string, name: string): string {
  const rename = (stop: string) =>
    stop.split(/[./]/)[0] === old ? name + stop.slice(old.length) : stop;
  let now = json.renameKey(json.renameKey(text, ["units", old], name), ["layout", old], name);
  for (const section of ["links", "on_error"]) {
    now = json.mapStrings(now, [section], (link) => mapStops(link, rename));
  }
  for (const section of ["inputs", "outputs"]) {
    now = json.mapStrings(now, [section], (port, node) => (isKey(node) ? port : rename(port)));
  }
  return json.mapStrings(now, ["tests"], (key, node) => (namesUnit(node) ? rename(key) : key));
}

const isKey = (node: json.Node) =>
  node.parent?.type === "property" && node.parent.children?.[0] === node;

/** Whether a string of a flow's tests is a key of one of the sections that name units. */
function namesUnit(node: json.Node): boolean {
  const section = json.textOf(node.parent?.parent?.parent?.children?.[0]);
  return isKey(node) && ["send", "expect", "calls", "stubs"].includes(section ?? "");
}

/** Some units and the links among them, as a flow of their own. */
export function excerpt(flow: Flow, points: Map<string, Point>, portsOf: PortsOf): string {
  const units = json
    .members(json.find(flow.tree, ["units"]))
    .filter(([name]) => points.has(name))
    .map(([name, node]): json.Member => [name, json.source(flow.text, node)]);
  const links = flow.links
    .flatMap((link) => hopsOf(link, portsOf))
    .filter((hop) => points.has(hop.source.unit) && points.has(hop.target.unit));
  const text = json.setMembers('{\n  "units": {}\n}\n', ["units"], units);
  return place(addLinks(text, links.map(spellHop)), points);
}

/** Add another flow's units and links, under names that are free. */
export function merge(flow: Flow, other: Flow) {
  const taken = new Set(flow.units.keys());
  const names = new Map<string, string>();
  const units = json.members(json.find(other.tree, ["units"])).map(([old, node]): json.Member => {
    const name = freeName(old, taken);
    taken.add(name);
    names.set(old, name);
    return [name, json.source(other.text, node)];
  });
  const rename = (stop: string) => stop.replace(/^[^.]*/, (unit) => names.get(unit) ?? unit);
  const links = other.links.map((link) => mapStops(link, rename));
  return { text: addLinks(json.setMembers(flow.text, ["units"], units), links), names };
}
