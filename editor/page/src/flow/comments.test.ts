import { getNodeValue, stripComments } from "jsonc-parser";
import { expect, test } from "vitest";
import { addLinks, excerpt, merge, place, removeHops, removeUnits } from "./edits";
import { readFlow } from "./flow";
import * as json from "./json";
import type { PortsOf } from "./links";
import { redirectOutput, renameUnit, renameVariable } from "./renaming";

const FLOW = JSON.stringify({
  variables: { N: 1 },
  units: {
    A: { type: "Tick", fields: { n: "#{N}" } },
    B: { type: "Map", keep: ["n", "m"] },
    C: { type: "Sink" },
  },
  links: ["A -> B -> C", "B.error -> C"],
  on_error: "C",
  layout: { A: [0, 0] },
  tests: [{ steps: [{ expect: { "C.in": 1 } }] }],
});
const portsOf: PortsOf = () => ({ inputs: ["in"], outputs: ["out", "error"] });
const commentsIn = (text: string) => text.match(/<\d+>/g) ?? ([] as string[]);
const meaningOf = (text: string) => getNodeValue(json.parse(text) as json.Node);

/** An edit, and the members that it may delete, whose inner comments then go with them. */
type Edit = [change: (text: string) => string, deleted?: json.Path[]];

function editsOf(unit: string, other: string, n: number): Edit[] {
  const at = new Map([[unit, { x: n, y: 10 }]]);
  const setting = ["units", unit, n % 2 ? "fields" : "keep"];
  const ofUnit = [["units", unit], ["layout", unit], ["on_error"]];
  return [
    [(text) => place(text, at)],
    [(text) => addLinks(text, [`${unit} -> ${other} -> ${unit}`])],
    [(text) => removeHops(text, portsOf, (hop) => hop.source.unit === unit)],
    [(text) => json.setValue(text, ["units", `New${n}`], '{"type": "Sink"}')],
    [(text) => json.setValue(text, ["units", unit, "retry", "delay"], '"1s"')],
    [(text) => json.append(text, ["units", unit, "keep"], ['"x"'])],
    [(text) => json.remove(text, ["units", unit, "keep", 0])],
    [(text) => json.remove(text, setting), [setting]],
    [(text) => removeUnits(text, new Set([unit]), portsOf), ofUnit],
    [(text) => renameUnit(text, unit, `Unit${n}`)],
    [(text) => renameVariable(text, "N", `N${n}`)],
    [(text) => redirectOutput(text, unit, "error", "out")],
    [(text) => merge(readFlow(text), readFlow(excerpt(readFlow(text), at, portsOf))).text],
  ];
}

test("no sequence of edits loses a comment, and comments change no edit's result", () => {
  let seed = 1;
  const pick = <T>(choices: T[]) => {
    seed = (seed * 48271) % 2147483647;
    return choices[seed % choices.length] as T;
  };
  const gap = () => pick(["", "", " ", "\n  ", ` // <${seed}> "A", }\n`, `/* <${seed}>\n// ] */`]);
  for (let round = 0; round < 100; round++) {
    let text = FLOW.replace(/"[^"]*"|\d+|./g, (token) => gap() + token) + gap();
    let plain = stripComments(text);
    for (let step = 0; step < 12; step++) {
      const { units, tree } = readFlow(text);
      if (units.size === 0) break;
      const names = [...units.keys()];
      const [change, deleted = []] = pick(editsOf(pick(names), pick(names), step));
      const inside = deleted.flatMap((path) => {
        const member = json.find(tree, path)?.parent;
        return member ? commentsIn(json.source(text, member)) : [];
      });
      const kept = commentsIn(text).filter((comment) => !inside.includes(comment));
      [text, plain] = [change(text), change(plain)];
      expect(
        kept.filter((comment) => !text.includes(comment)),
        text,
      ).toEqual([]);
      expect(meaningOf(text), text).toEqual(meaningOf(plain));
    }
  }
}, 60_000);
