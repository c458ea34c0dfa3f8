import { getNodeValue } from "jsonc-parser";
import { expect, test } from "vitest";
import { append, find, parse, remove, renameKey, rewrite, setMembers, setValue } from "./json";

const TEXT = `{
\t"units": {
\t\t"A":   {"type": "Tick",  "fields": {"id": 12345678901234567890, "x": 1.0, "2": "\\u00e9"}},
\t\t"Bee": {"type": "Sink"}
\t},
\t"links": []
}
`;

test("a changed value is all that changes", () => {
  expect(setValue(TEXT, ["units", "A", "fields", "x"], "2")).toBe(TEXT.replace("1.0", "2"));
  expect(setMembers(TEXT, ["units", "A", "fields"], [["x", "2"]])).toBe(TEXT.replace("1.0", "2"));
});

test("a new member is spaced like its neighbours", () => {
  expect(setValue(TEXT, ["units", "C"], "{}")).toBe(
    TEXT.replace('"Sink"}', '"Sink"},\n\t\t"C": {}'),
  );
  expect(setValue(TEXT, ["units", "Bee", "retry", "delay"], '"1s"')).toBe(
    TEXT.replace('"Sink"', '"Sink", "retry": {"delay": "1s"}'),
  );
});

test.each(["\n", "\r\n"])("an empty section opens with the file's indent and %j", (newline) => {
  const wanted = TEXT.replace("[]", '[\n\t\t"a",\n\t\t"b"\n\t]');
  expect(append(TEXT.replaceAll("\n", newline), ["links"], ['"a"', '"b"'])).toBe(
    wanted.replaceAll("\n", newline),
  );
});

test("adding and then removing gives the same bytes", () => {
  for (const path of [["layout"], ["links", 0], ["units", "C"], ["units", "A", "fields", "y"]]) {
    const added = setValue(TEXT, path, "1");
    expect(added).not.toBe(TEXT);
    expect(remove(added, path)).toBe(TEXT);
  }
});

test("removing the first, a middle or the only item leaves valid JSON", () => {
  expect(remove("[ 1,  2,   3 ]", [0])).toBe("[ 2,   3 ]");
  expect(remove("[ 1,  2,   3 ]", [1])).toBe("[ 1,   3 ]");
  expect(remove("[ 1 ]", [0])).toBe("[]");
  expect(remove("[ ]", [0])).toBe("[ ]");
});

test("a renamed key keeps its place", () => {
  expect(renameKey(TEXT, ["units", "A"], 'Z"')).toBe(TEXT.replace('"A"', '"Z\\""'));
});

test("null gives way to an object, and broken text is left alone", () => {
  expect(setValue('{"a": null}', ["a", "b"], "1")).toBe('{"a": {"b": 1}}');
  expect(setValue('{"a": ', ["a"], "1")).toBe('{"a": ');
});

const COMMENTED = `// The orders flow
{ // version 2
  "units": {
    // Reads, "slowly"
    "A": {"type": "Tick"}, // beside A
    /* about B */ "B": {"type": "Sink"} // beside B
    // the end
  },
  "links": [
    "A -> B",
  ],
  "tests": [],
}
`;

test("a new member goes after the last one's comment, and follows the file's commas", () => {
  expect(setValue(COMMENTED, ["units", "C"], "{}")).toBe(
    COMMENTED.replace("} // beside B", '}, // beside B\n    "C": {}'),
  );
  expect(append(COMMENTED, ["links"], ['"x"'])).toBe(COMMENTED.replace('B",', 'B",\n    "x",'));
  expect(append(COMMENTED, ["tests"], ["1"])).toBe(COMMENTED.replace("[]", "[\n    1\n  ]"));
});

test("the comments of a member that goes stay where they were", () => {
  expect(remove(COMMENTED, ["units", "A"])).toBe(COMMENTED.replace('"A": {"type": "Tick"}, ', ""));
  expect(remove("[1, // one\n 2]", [1])).toBe("[1 // one\n]");
});

test("no edit of a list loses a comment or a value, wherever the comments are", () => {
  let seed = 1;
  const below = (limit: number) => {
    seed = (seed * 48271) % 2147483647;
    return seed % limit;
  };
  const comments = (text: string) => text.match(/<\d+>/g);
  for (let round = 0; round < 500; round++) {
    const piece = () =>
      [" ", "\n  ", "\r\n", `// <${seed}>, /* "\n`, `/* <${seed}>,\n // */`][below(5)];
    const gap = () => Array.from({ length: below(3) }, piece).join("");
    const values = Array.from({ length: below(4) }, (_, index) => index);
    const comma = values.length && below(2) ? "," : "";
    const text = `[${values.map((value) => gap() + value + gap()).join(",")}${comma}${gap()}]`;
    const list = find(parse(text), []);
    if (!list) throw new Error(text);
    expect(rewrite(text, list, (_, same) => [same])).toBe(text);
    const copies = values.map((value) => Array(below(3)).fill(value));
    const added = Array(below(3)).fill(9);
    const change = (_: unknown, __: string, index: number) => copies[index]?.map(String) ?? [];
    const edited = rewrite(text, list, change, added.map(String));
    const tree = parse(edited);
    expect(tree && getNodeValue(tree), edited).toEqual([...copies.flat(), ...added]);
    expect(comments(edited), edited).toEqual(comments(text));
  }
});
