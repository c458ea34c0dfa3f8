import { expect, test } from "vitest";
import { mentionsOf, redirectOutput, renameUnit, renameVariable } from "./renaming";

test("a unit's new name reaches every reference, and no event's data", () => {
  const spelt = (name: string) =>
    `{"units": {"${name}": {"x": "A"}, "AB": {}}, "links": ["${name}.out->AB  -> ${name}"],
      "inputs": {"A": ["${name}", "AB"]}, "outputs": {"out": "${name}.error"}, // A
      "on_error": "${name}.in", "layout": {"${name}": [0, 0]}, "tests": [{"name": "A",
      "stubs": {"${name}": {"A": 1}, "${name}/A": {}}, "steps": [
        {"expect": {"${name}.out": [{"A": "A.out", "unit": "A", "error_unit": "${name}"}]}},
        {"dead_letters": {"error_unit": "${name}/Post"}},
        {"history": [{"unit": "${name}", "counts": {"${name}": {"out": 1}}}]}]}]}`;
  expect(renameUnit(spelt("A"), "A", "Go")).toBe(spelt("Go"));
});

test("a name inside other text is found, but not in a type, a key or a longer word", () => {
  const units = {
    Keep: { type: "Sink", when: "error_unit == 'Sink'", Sink: "Sinks" },
    Set: { type: "Map", set: { type: "Sink" } },
  };
  expect(mentionsOf(JSON.stringify({ units }), "Sink")).toEqual([
    ["units", "Keep", "when"],
    ["units", "Set", "set", "type"],
  ]);
});

test("links and tests follow an output", () => {
  const spelt = (port: string) =>
    `{"links": ["A -> R.${port} -> B", "R.bigger -> B", "S.big -> B"], "outputs": {"big": "R.${port}"},
      "tests": [{"steps": [{"expect": {"R.${port}": [{"big": "R.big"}]}}]}]}`;
  expect(redirectOutput(spelt("big"), "R", "big", "huge")).toBe(spelt("huge"));
});

test("uses follow a variable, but not escapes, secrets or a part's own settings", () => {
  const spelt = (name: string) =>
    `{"variables": {"${name}": {"N": 1}}, "units": {"A": {"N": "#{${name}}/#{${name}} ##{N} #{env:N} #{NN}",
      "set": {"#{${name}}": "N"}}}, "tests": [{"variables": {"${name}": 2}}]}`;
  expect(renameVariable(spelt("N"), "N", "SIZE")).toBe(spelt("SIZE"));
});
