/** Renames a unit, an output or a variable, together with all that refers to it. */

import * as json from "./json";
import { mapStops } from "./links";

/** As in flowkit/expressions/variables.py. "##{" is a literal "#{", and has no name. */
const VARIABLE = /##\{|#\{\s*(\w[\w.-]*)\s*\}/g;
const SECTIONS_OF_PORTS = ["send", "expect", "calls", "stubs", "counts"];

export const variablesIn = (text: string) =>
  [...text.matchAll(VARIABLE)].flatMap(([, name]) => name ?? []);

/** Change each "Unit" or "Unit.port" that the flow holds outside its units' settings. */
function mapEndpoints(text: string, change: (endpoint: string) => string): string {
  return json.mapStrings(text, [], (value, node) => {
    const path = json.pathOf(node);
    if (path[0] === "links" || path[0] === "on_error") {
      return json.isKey(node) ? value : mapStops(value, change);
    }
    if (path[0] === "inputs" || path[0] === "outputs") {
      return json.isKey(node) ? value : change(value);
    }
    return path[0] === "tests" && namesUnitInTest(node, path) ? change(value) : value;
  });
}

function namesUnitInTest(node: json.Node, path: json.Path): boolean {
  if (json.isKey(node)) return SECTIONS_OF_PORTS.includes(String(path.at(-2)));
  return path.at(-1) === "error_unit" || (path.at(-1) === "unit" && path[4] === "history");
}

export function renameUnit(text: string, old: string, name: string): string {
  const renamed = json.renameKey(json.renameKey(text, ["units", old], name), ["layout", old], name);
  return mapEndpoints(renamed, (end) =>
    end.split(/[./]/)[0] === old ? name + end.slice(old.length) : end,
  );
}

/** Point what leaves by one output at another, as when a Switch's case gets a new name. */
export const redirectOutput = (text: string, unit: string, old: string, port: string) =>
  mapEndpoints(text, (end) => (end === `${unit}.${old}` ? `${unit}.${port}` : end));

export function renameVariable(text: string, old: string, name: string): string {
  return json.mapStrings(text, [], (value, node) => {
    const path = json.pathOf(node);
    const section = path[0] === "tests" ? path.slice(2) : path;
    if (json.isKey(node) && section.length === 2 && section[0] === "variables") {
      return value === old ? name : value;
    }
    return value.replace(VARIABLE, (use, used) => (used === old ? `#{${name}}` : use));
  });
}

/** The settings and test data that hold a unit's name as a word. It may mean the unit, or not. */
export function mentionsOf(text: string, unit: string): json.Path[] {
  const tree = json.parse(text);
  const values = ["units", "tests"].flatMap((key) => json.stringsIn(json.find(tree, [key])));
  return values
    .filter((node) => !json.isKey(node) && node.value.split(/\W+/).includes(unit))
    .map(json.pathOf)
    .filter((path) => path.length > 3 || path[2] !== "type");
}
