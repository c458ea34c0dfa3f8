/** Reads and edits JSON as text, so that whatever is not edited keeps its bytes. */

import {
  findNodeAtLocation,
  getNodePath,
  type Node,
  type ParseError,
  parseTree,
} from "jsonc-parser";
import { type Margins, marginsOf, Writer } from "./comments";

export type { Node };
export type Path = (string | number)[];
/** A key, and its value as JSON text. */
export type Member = [key: string, json: string];

export const quote = (text: string) => JSON.stringify(text);

/** The tree of valid JSON, which may have comments and trailing commas. */
export function parse(text: string): Node | undefined {
  const errors: ParseError[] = [];
  const tree = parseTree(text, errors, { allowTrailingComma: true });
  return errors.length ? undefined : tree;
}

export const find = (tree: Node | undefined, path: Path) => tree && findNodeAtLocation(tree, path);

/** A key has the path of its value. */
export const pathOf = (node: Node): Path => getNodePath(node);

export const isKey = (node: Node) =>
  node.parent?.type === "property" && node.parent.children?.[0] === node;

/** The strings in a value, keys too. */
export const stringsIn = (node: Node | undefined): Node[] =>
  node?.type === "string" ? [node] : (node?.children ?? []).flatMap(stringsIn);

export const source = (text: string, node: Node) =>
  text.slice(node.offset, node.offset + node.length);

export const textOf = (node: Node | undefined): string | undefined =>
  node?.type === "string" ? node.value : undefined;

export const items = (node: Node | undefined) =>
  node?.type === "array" ? (node.children ?? []) : [];

export function members(node: Node | undefined): [key: string, value: Node][] {
  const properties = node?.type === "object" ? (node.children ?? []) : [];
  return properties.flatMap(({ children: [key, value] = [] }) =>
    key && value ? [[key.value, value] as [string, Node]] : [],
  );
}

export const splice = (text: string, node: Node, json: string) =>
  text.slice(0, node.offset) + json + text.slice(node.offset + node.length);

const spell = ([key, json]: Member) => `${quote(key)}: ${json}`;

export const inlineObject = (entries: Member[]) => `{${entries.map(spell).join(", ")}}`;

/**
 * Replace each child of a list or object with any number of others, and add some at the end.
 * The comments between children all stay, even those of a child that goes.
 */
export function rewrite(
  text: string,
  container: Node,
  change: (child: Node, written: string, index: number) => string[],
  added: string[] = [],
): string {
  const children = container.children ?? [];
  if (children.length + added.length === 0) return text;
  const margins = marginsOf(text, container);
  const { opening, usual, closing } = spacingOf(text, container, margins);
  const changed = children.map((child, index) => change(child, source(text, child), index));
  const out = new Writer(newlineOf(text));
  let left = changed.flat().length + added.length;

  function write(json: string, space: string, beforeComma = "") {
    out.gap(out.text === margins.heading ? opening : space);
    out.value(json);
    const comma = --left > 0 || margins.trailingComma;
    out.gap(comma ? beforeComma : beforeComma.trimEnd());
    out.value(comma ? "," : "");
  }

  out.gap(margins.heading);
  margins.children.forEach(({ above, space, beforeComma, beside }, index) => {
    const [first, ...more] = changed[index] ?? [];
    out.gap(above);
    if (first !== undefined) write(first, space, beforeComma);
    const comments = first === undefined && (beforeComma + beside).trim();
    out.gap(comments ? space + comments : first === undefined ? "" : beside);
    for (const json of more) write(json, usual);
  });
  if (children.length === 0) out.gap(margins.closing.above);
  for (const json of added) write(json, usual);
  if (children.length > 0) out.gap(margins.closing.above);
  out.gap(out.text && closing);
  out.value(container.type === "array" ? "]" : "}");
  return splice(text, container, text.charAt(container.offset) + out.text);
}

const newlineOf = (text: string) => (text.includes("\r\n") ? "\r\n" : "\n");

/** The white space inside a container. An empty section of the file opens onto its own lines. */
function spacingOf(text: string, container: Node, { heading, children, closing }: Margins) {
  const before = ({ above, space }: Margins["closing"]) => /^\s*/.exec(above + space)?.[0] ?? "";
  const root = container.parent?.parent;
  if (children.length || heading || closing.above) {
    const opening = before(children[0] ?? closing);
    const last = before(children.at(-1) ?? closing);
    const usual = children.length > 1 || last.includes("\n") ? last : " ";
    return { opening, usual, closing: closing.space };
  }
  const top = root && !root.parent ? text.slice(root.offset) : "";
  const [, newline = "", indent = ""] = /^\{[ \t]*(?:\/[/*].*)?(\r?\n)([ \t]*)/.exec(top) ?? [];
  const opening = newline + indent + indent;
  return { opening, usual: opening || " ", closing: newline + indent };
}

/** Change the list or object at a path, making it first if it is missing or something else. */
function within(
  text: string,
  path: Path,
  type: "object" | "array",
  change: (text: string, container: Node) => string,
): string {
  const tree = parse(text);
  const container = find(tree, path);
  if (container?.type === type) return change(text, container);
  if (!tree) return text;
  const made = setValue(text, path, type === "array" ? "[]" : "{}");
  const fresh = find(parse(made), path);
  return fresh ? change(made, fresh) : text;
}

export function setValue(text: string, path: Path, json: string): string {
  const node = find(parse(text), path);
  if (node) return splice(text, node, json);
  const [parent, last] = [path.slice(0, -1), path.at(-1)];
  if (last === undefined) return text;
  return typeof last === "number"
    ? append(text, parent, [json])
    : setMembers(text, parent, [[last, json]]);
}

export const append = (text: string, path: Path, added: string[]) =>
  added.length === 0
    ? text
    : within(text, path, "array", (now, list) => rewrite(now, list, (_, same) => [same], added));

/** Set many members of one object in a single pass. */
export function setMembers(text: string, path: Path, entries: Member[]): string {
  if (entries.length === 0) return text;
  return within(text, path, "object", (now, object) => {
    const wanted = new Map(entries);
    const present = new Set(members(object).map(([key]) => key));
    const added = entries.filter(([key]) => !present.has(key)).map(spell);
    const change = (property: Node, written: string) => {
      const [key, value] = property.children ?? [];
      const json = wanted.get(key?.value);
      return [json && value ? now.slice(property.offset, value.offset) + json : written];
    };
    return rewrite(now, object, change, added);
  });
}

/** Remove an object's members by key, or a list's items by index. */
export function removeAll(text: string, path: Path, keys: Iterable<string | number>): string {
  const container = find(parse(text), path);
  if (container?.type !== "object" && container?.type !== "array") return text;
  const gone = new Set(keys);
  return rewrite(text, container, (child, written, index) =>
    gone.has(container.type === "array" ? index : child.children?.[0]?.value) ? [] : [written],
  );
}

export const remove = (text: string, path: Path) =>
  removeAll(text, path.slice(0, -1), path.slice(-1));

export function renameKey(text: string, path: Path, name: string): string {
  const key = find(parse(text), path)?.parent?.children?.[0];
  return key ? splice(text, key, quote(name)) : text;
}

/** Change the strings below a path, keys too. */
export function mapStrings(
  text: string,
  path: Path,
  change: (value: string, node: Node) => string,
): string {
  return stringsIn(find(parse(text), path)).reduceRight((now, node) => {
    const value = change(node.value, node);
    return value === node.value ? now : splice(now, node, quote(value));
  }, text);
}
