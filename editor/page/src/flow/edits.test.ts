import { expect, test } from "vitest";
import { draw } from "./diagram";
import { excerpt, merge, place, removeHops, removeUnits } from "./edits";
import { readFlow } from "./flow";
import { hopsOf, type PortsOf, spellHop } from "./links";

const portsOf: PortsOf = (unit) => ({
  inputs: unit === "Every" ? ["do", "stop"] : ["in"],
  outputs: ["out", "error"],
});
const flowOf = (links: string[], more = {}) =>
  JSON.stringify({ units: { A: {}, AB: {}, Every: {}, Z: {} }, links, ...more });
const without = (link: string, hop: string) =>
  readFlow(removeHops(flowOf([link]), portsOf, (each) => spellHop(each) === hop)).links;

test("a chain's inner port belongs to the side that has it", () => {
  expect(hopsOf("A -> Every.stop -> AB.error -> Every.in", portsOf).map(spellHop)).toEqual([
    "A.out -> Every.stop",
    "Every.out -> AB.in",
    "AB.error -> Every.do",
  ]);
});

test("a chain without one hop keeps the meaning of the others", () => {
  const chain = "A -> Every.stop -> AB.error -> Z";
  expect(without(chain, "A.out -> Every.stop")).toEqual(["Every -> AB.error -> Z"]);
  expect(without(chain, "Every.out -> AB.in")).toEqual(["A -> Every.stop", "AB.error -> Z"]);
  expect(without(chain, "AB.error -> Z.in")).toEqual(["A -> Every.stop -> AB"]);
  expect(without("A->Z", "A.out -> AB.in")).toEqual(["A->Z"]);
});

test("a deleted unit takes its links, place and on_error with it", () => {
  const text = flowOf(["A -> AB -> Z", "A -> Z"], { on_error: "AB", layout: { AB: [1, 2] } });
  expect(JSON.parse(removeUnits(text, new Set(["AB"]), portsOf))).toEqual({
    units: { A: {}, Every: {}, Z: {} },
    links: ["A -> Z"],
    layout: {},
  });
});

test("a pasted copy gets free names, and only the links within it", () => {
  const flow = readFlow(flowOf(["A -> AB -> Z"]));
  const points = new Map(["A", "AB"].map((name) => [name, { x: 0, y: 0 }]));
  const pasted = readFlow(merge(flow, readFlow(excerpt(flow, points, portsOf))).text);
  expect([...pasted.units.keys()].slice(4)).toEqual(["A2", "AB2"]);
  expect(pasted.links).toEqual(["A -> AB -> Z", "A2.out -> AB2.in"]);
});

test("moving a unit rewrites only its place, and is no edit to apply", () => {
  const text = flowOf([], { layout: { A: [1.5, 2], Z: [3, 4] } });
  const points = new Map([...readFlow(text).layout, ["Z", { x: 9, y: 9 }]]);
  expect(place(text, points)).toBe(text.replace("[3,4]", "[9,9]"));
  expect(readFlow(place(flowOf([]), points)).essence).toBe(readFlow(flowOf([])).essence);
});

test("units without a place are arranged along their links, below the others", () => {
  const flow = readFlow(flowOf(["A -> AB.typo", "A -> Gone"], { layout: { Z: [0, 500] } }));
  const { points, ports, hops } = draw(flow, portsOf, new Map());
  expect(points.get("Z")).toEqual({ x: 0, y: 500 });
  expect(points.get("A")?.y).toBeGreaterThan(600);
  expect(points.get("AB")?.x).toBeGreaterThan((points.get("A")?.x ?? 0) + 200);
  expect(ports.get("AB")?.inputs).toEqual(["in", "typo"]);
  expect([...hops.keys()]).toEqual(["A.out -> AB.typo"]);
});

test.each([
  [["A -> AB", "A -> Z"], "AB", "Z"],
  [["A.error -> AB", "A.out -> Z"], "Z", "AB"],
  [["A -> Every.stop", "Z -> Every.do"], "Z", "A"],
])("%j are arranged in order, without crossing", (links, upper, lower) => {
  const { points } = draw(readFlow(flowOf(links)), portsOf, new Map());
  expect(points.get(upper)?.y).toBeLessThan(points.get(lower)?.y ?? 0);
});
