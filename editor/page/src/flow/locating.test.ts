import { expect, test } from "vitest";
import { partFile, readFlow } from "./flow";
import { lineOf } from "./locating";

const FLOW = readFlow(`{"units": {
  "9": {}},
  "links": ["A -> B",
    "A.x -> B"],
  "tests": [{"steps": [{},
    {"send": {"A.in": 1}}]}]}`);

test.each([
  ['unit "9"', 2],
  ['link "A.x -> B"', 4],
  ["tests[0].steps[1].send.A.in", 6],
  ["limits.history", 1],
])("the problem at %s is on line %i", (where, line) => {
  expect(lineOf(FLOW, { where, message: "" })).toBe(line);
});

test.each([
  ["a.json", "./parts/b.json", "parts/b.json"],
  ["parts/a.json", "../common//b.json", "common/b.json"],
  ["a.json", "../b.json", undefined],
  ["a.json", "/srv/b.json", undefined],
])("from %s the part %s is the file %s", (flow, type, file) => {
  expect(partFile(flow, type)).toBe(file);
});
