/** What the canvas needs to know of a flow file's text. */

import { find, items, members, type Node, parse, rewrite, source, textOf } from "./json";

export interface Point {
  x: number;
  y: number;
}

export interface Unit {
  type: string;
  /** Its description, or else its first setting. */
  caption: string;
}

export interface Flow {
  text: string;
  /** Missing while the text is not a JSON object. */
  tree?: Node;
  units: Map<string, Unit>;
  links: string[];
  layout: Map<string, Point>;
  /** The text without its coordinates: what checks and runs depend on. */
  essence: string;
}

export const UNIT_NAME = /^[A-Za-z][A-Za-z0-9_]*$/;

/** As in flowkit/model/includes.py. */
export const isPart = (type: string) => /[/\\]|\.jsonc?$/i.test(type);

/** The path of a part from the editor's folder, or nothing if it lies outside. */
export function partFile(flowFile: string, type: string): string | undefined {
  if (/^([/\\]|\w:)/.test(type)) return;
  const steps = flowFile.split("/").slice(0, -1);
  for (const step of type.split(/[/\\]+/)) {
    if (step === ".." && steps.length === 0) return;
    if (step === "..") steps.pop();
    else if (step !== ".") steps.push(step);
  }
  return steps.join("/");
}

/** What a new unit of this type is called: "Sink", or "Notify" for "./parts/notify.json". */
export function usualName(type: string): string {
  const word = /[A-Za-z]\w*$/.exec(type.replace(/\.jsonc?$/i, ""))?.[0] ?? "Unit";
  return word.charAt(0).toUpperCase() + word.slice(1);
}

export function readFlow(text: string): Flow {
  const parsed = parse(text);
  const tree = parsed?.type === "object" ? parsed : undefined;
  const units = members(find(tree, ["units"]));
  const layout = find(tree, ["layout"]);
  return {
    text,
    tree,
    units: new Map(units.map(([name, node]) => [name, readUnit(text, node)])),
    links: items(find(tree, ["links"])).flatMap((link) => textOf(link) ?? []),
    layout: new Map(members(layout).flatMap(([name, node]) => readPoint(name, node))),
    essence: tree
      ? rewrite(text, tree, (child, same) => (child === layout?.parent ? [] : [same]))
      : text,
  };
}

function readUnit(text: string, node: Node): Unit {
  const type = textOf(find(node, ["type"])) ?? "";
  const first = members(node).find(([key]) => key !== "type")?.[1];
  const shown = find(node, ["description"]) ?? first;
  return { type, caption: shown ? inBrief(text, shown).slice(0, 200) : "" };
}

function inBrief(text: string, node: Node): string {
  if (node.type === "array") {
    return items(node)
      .map((item) => inBrief(text, item))
      .join(", ");
  }
  if (node.type === "object") {
    return members(node)
      .map(([key, value]) => `${key}: ${inBrief(text, value)}`)
      .join(", ");
  }
  if (node.type === "string") return node.value;
  const key = textOf(node.parent?.children?.[0]);
  const isSetting = key && find(node.parent?.parent, ["type"]);
  return (isSetting ? `${key}: ` : "") + source(text, node);
}

function readPoint(name: string, node: Node): [string, Point][] {
  const [x, y] = items(node).map((item) => item.value);
  return Number.isFinite(x) && Number.isFinite(y) ? [[name, { x, y }]] : [];
}

/** The name itself if it is free, and otherwise with the lowest number that makes it so. */
export function freeName(wanted: string, taken: { has(name: string): boolean }): string {
  let name = wanted;
  for (let number = 2; taken.has(name); number++) name = wanted.replace(/\d*$/, `${number}`);
  return name;
}
