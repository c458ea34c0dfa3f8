/** Finds the place in a flow's text that a problem is about. */

import type { Problem } from "../api";
import type { Flow } from "./flow";
import { find, items, type Node, type Path } from "./json";

function nodeOf({ tree, units }: Flow, where: string): Node | undefined {
  const [, kind, quoted = ""] = /^(link|unit) "(.*)"$/s.exec(where) ?? [];
  if (kind === "link") return items(find(tree, ["links"])).find(({ value }) => value === quoted);
  if (kind === "unit") return find(tree, ["units", quoted]);
  const steps = [...where.matchAll(/\[(\d+)\]|[^.[/]+/g)];
  const path: Path = steps.map(([key, index]) => (index ? Number(index) : key));
  if (units.has(String(path[0]))) path.unshift("units");
  // A problem may be about a key that is missing.
  while (path.length && !find(tree, path)) path.pop();
  return find(tree, path);
}

/** Lines count from 1. */
export function lineOf(flow: Flow, { where, message }: Problem): number {
  if (!flow.tree) return Number(/^line (\d+)/.exec(message)?.[1] ?? 1);
  return flow.text.slice(0, nodeOf(flow, where)?.offset ?? 0).split("\n").length;
}
