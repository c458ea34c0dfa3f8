/** From a setting's JSON Schema to the shapes in which a form can offer it. */

import { inlineObject, type Member, members, type Node } from "../flow/json";

export interface Schema {
  type?: string | string[];
  description?: string;
  default?: unknown;
  enum?: unknown[];
  anyOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  required?: string[];
  "x-kind"?: string;
}

export interface Scalar {
  form: "scalar";
  /** The JSON types that it may have. Empty if any will do. */
  types: string[];
  kind?: string;
  /** All that it may be. */
  choices?: unknown[];
  /** Some of what it may be, if other text will do too. */
  suggestions?: unknown[];
}

export type Shape =
  | Scalar
  | { form: "file" }
  | { form: "list"; item: Schema }
  | { form: "map"; item: Schema }
  | { form: "struct"; properties: Record<string, Schema>; required: string[] };

function alternatives(schema: Schema): Schema[] {
  const kind = schema["x-kind"];
  if (schema.anyOf) return schema.anyOf.flatMap((one) => alternatives({ "x-kind": kind, ...one }));
  return Array.isArray(schema.type) ? schema.type.map((type) => ({ ...schema, type })) : [schema];
}

function containerOf(schema: Schema): Shape[] {
  const { type, items = {}, properties, additionalProperties: item, required = [] } = schema;
  if (type === "array") return [{ form: "list", item: items }];
  if (type !== "object") return [];
  if (properties) return [{ form: "struct", properties, required }];
  return [{ form: "map", item: typeof item === "object" ? item : {} }];
}

function scalarOf(all: Schema[]): Scalar[] {
  const plain = all.filter(({ type }) => type !== "array" && type !== "object");
  const real = plain.filter(({ type }) => type !== "null");
  if (real.length === 0) return [];
  const choices = real.map((one) => one.enum ?? (one.type === "boolean" ? [true, false] : null));
  const anything = real.some((one) => !one.type && !one.enum);
  return [
    {
      form: "scalar",
      types: anything ? [] : plain.map(({ type }) => String(type ?? "string")),
      kind: real.find((one) => one["x-kind"])?.["x-kind"],
      choices: choices.includes(null) ? undefined : choices.flat(),
      suggestions: choices.flatMap((some) => some ?? []),
    },
  ];
}

export function shapesOf(schema: Schema): Shape[] {
  const all = alternatives(schema);
  return [...scalarOf(all), ...all.flatMap(containerOf)];
}

export const FILE: Shape = { form: "file" };

export const isFile = (node: Node | undefined) =>
  members(node).length === 1 && members(node)[0]?.[0] === "$file";

/** Whether it is text that may well be long enough for a file of its own. */
export const isProse = (shape: Shape) =>
  shape.form === "scalar" &&
  !shape.choices &&
  (shape.kind ? ["template", "expression"].includes(shape.kind) : shape.types.includes("string"));

export const ANYTHING: Scalar = { form: "scalar", types: [] };

/** The shape that fits what is written. What fits none is edited as it stands. */
export function shapeFor(shapes: Shape[], node: Node | undefined): Shape {
  if (isFile(node)) return FILE;
  if (!node || (node.type === "null" && shapes[0])) return shapes[0] ?? ANYTHING;
  const forms = { array: ["list"], object: ["map", "struct"] }[node.type as string] ?? ["scalar"];
  return shapes.find(({ form }) => forms.includes(form)) ?? ANYTHING;
}

/** The least that is written for a shape. A struct has the settings that leave no choice. */
export function blankOf(shape: Shape): string {
  if (shape.form !== "struct") {
    return { scalar: '""', list: "[]", map: "{}", file: '{"$file": ""}' }[shape.form];
  }
  return inlineObject(
    shape.required.flatMap((name): Member[] => {
      const choices = shape.properties[name]?.enum;
      return choices?.length === 1 ? [[name, JSON.stringify(choices[0])]] : [];
    }),
  );
}
