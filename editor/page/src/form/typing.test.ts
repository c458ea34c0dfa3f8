import { expect, test } from "vitest";
import { ANYTHING, type Scalar, type Schema, shapesOf } from "./schema";
import { toJson, toTyped } from "./typing";

const scalar = (schema: Schema) => shapesOf(schema)[0] as Scalar;
const TEXT = scalar({ type: "string" });
const COUNT = scalar({ anyOf: [{ type: "integer" }, { type: "null" }] });
const EXPRESSION = scalar({ type: ["string", "number"], "x-kind": "expression" });

test.each([
  ["5", TEXT, '"5"'],
  ["null", TEXT, '"null"'],
  ['""', TEXT, '""'],
  ["12345678901234567890", COUNT, "12345678901234567890"],
  ["null", COUNT, "null"],
  ["#{N}", COUNT, '"#{N}"'],
  ['""', EXPRESSION, '"\\"\\""'],
  ["1.0", ANYTHING, "1.0"],
  ["007", ANYTHING, '"007"'],
  ["{{ now() }}", ANYTHING, '"{{ now() }}"'],
  ['"5"', ANYTHING, '"5"'],
  ["5 // 2", ANYTHING, '"5 // 2"'],
  ['{"$file": "q.sql"}', EXPRESSION, '{"$file": "q.sql"}'],
])("typing %s", (typed, shape, json) => {
  expect(toJson(typed, shape)).toBe(json);
});

test("text that looks like JSON stays text where anything may stand", () => {
  for (const json of ['"5"', '"true"', '"[1]"', '"\\"quoted\\""', '"plain"', "5"]) {
    expect(toJson(toTyped(json, ANYTHING), ANYTHING)).toBe(json);
  }
});

test("a value that the file spreads over lines is shown on one", () => {
  expect(toTyped('[\r\n    "a,  b",\n    {"c": "\\n"}\n  ]', ANYTHING)).toBe(
    '["a,  b", {"c": "\\n"}]',
  );
});

test("a value with comments keeps its lines", () => {
  const json = "[\n  1, // one\n]";
  expect(toJson(toTyped(json, ANYTHING), ANYTHING)).toBe(json);
});

test("a union offers each of its shapes", () => {
  const key = { anyOf: [{ type: "string" }, { type: "array" }, { type: "null" }] };
  expect(shapesOf(key).map(({ form }) => form)).toEqual(["scalar", "list"]);
  expect(scalar({ anyOf: [{ type: "boolean" }, { type: "null" }] }).choices).toEqual([true, false]);
});
