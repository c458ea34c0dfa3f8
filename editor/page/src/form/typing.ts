/** Between what a person types in a box and the JSON that it stands for. */

import { hasComments } from "../flow/comments";
import { parse, quote } from "../flow/json";
import { isFile, type Scalar } from "./schema";

/** Typed text is a string, unless it is a `$file`, or the JSON of a type that the setting takes. */
export function toJson(typed: string, { types, kind }: Scalar): string {
  const node = parse(typed);
  // A comment after the value would hide the rest of its line in the file.
  if (node?.length !== typed.trim().length) return quote(typed);
  if (isFile(node)) return typed.trim();
  if (kind === "expression") return quote(typed);
  const { type } = node;
  const wanted = types.map((each) => each.replace("integer", "number"));
  const literal = type === "string" ? typed === '""' : wanted.includes(type);
  return literal || types.length === 0 ? typed.trim() : quote(typed);
}

/** The file's indentation makes no sense in a box. JSON has no line break inside a string. */
const onOneLine = (json: string) => json.replace(/(,?)\s*\n\s*/g, (_, comma) => comma && ", ");

export function toTyped(json: string, shape: Scalar): string {
  const node = parse(json);
  if (node?.type !== "string") return hasComments(json) ? json : onOneLine(json);
  const ambiguous = toJson(node.value, shape) !== quote(node.value) && shape.types.length === 0;
  return ambiguous ? json : node.value;
}
