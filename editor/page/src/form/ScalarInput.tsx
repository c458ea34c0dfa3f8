import { useRef, useState } from "react";
import { find, members, type Path, parse, quote, remove, setValue, source } from "../flow/json";
import { edit, useDocument } from "../state/document";
import { whereOf } from "../state/problems";
import type { Scalar } from "./schema";
import { toJson, toTyped } from "./typing";

export interface Place {
  path: Path;
  /** Whether emptying the box removes the value, so that its default applies. */
  optional?: boolean;
  fallback?: unknown;
}

const EXAMPLES: Record<string, string> = {
  duration: "e.g. 90s, 1h30m, 2d",
  instant: "e.g. 2026-03-01 09:00",
  zone: "e.g. Europe/Madrid",
  expression: "an expression",
  aggregate: "e.g. count(), sum(bytes)",
  template: "may hold {{ expression }}",
  function: "module:name",
  file: "a path, e.g. orders.sql",
};
const SECRET = /(^|_)(secret|token|password)$/;

/** The JSON at a path, and a way to change it. */
function useJson({ path, optional }: Place) {
  const json = useDocument(({ flow }) => {
    const node = find(flow.tree, path);
    return node && source(flow.text, node);
  });
  // A setting that is emptied and typed again goes back to its place, beside its comments.
  const emptied = useRef<{ before: string; after: string }>(null);
  const owner = path.slice(0, -1);
  function ownerIn(text: string) {
    const node = find(parse(text), owner);
    return node ? source(text, node) : "";
  }
  function clear(text: string) {
    if (!optional) return setValue(text, path, '""');
    const without = remove(text, path);
    emptied.current = { before: ownerIn(text), after: ownerIn(without) };
    return without;
  }
  function set(text: string, value: string) {
    const last = emptied.current;
    const restored = last?.after === ownerIn(text) ? setValue(text, owner, last.before) : text;
    return setValue(restored, path, value);
  }
  const write = (value: string) =>
    edit((text) => (value ? set(text, value) : clear(text)), whereOf(path));
  return [json, write] as const;
}

const spellDefault = (value: unknown) =>
  typeof value === "string"
    ? value
    : value == null || typeof value === "object"
      ? ""
      : JSON.stringify(value);

export function ScalarInput(props: Place & { shape: Scalar }) {
  return props.shape.choices ? <Choice {...props} /> : <TextBox {...props} />;
}

function TextBox({ shape, ...place }: Place & { shape: Scalar }) {
  const [json, write] = useJson(place);
  // What is being typed stays as typed, for as long as the file holds what it stands for.
  const [draft, setDraft] = useState<{ typed: string; json?: string }>();
  const stored = json === '""' && place.optional ? json : toTyped(json ?? "", shape);
  const value = draft && draft.json === json ? draft.typed : stored;
  const where = whereOf(place.path);
  const name = String(place.path.at(-1));
  const example = SECRET.test(name) ? "e.g. #{env:NAME}" : EXAMPLES[shape.kind ?? ""];
  const common = {
    id: where,
    "aria-label": where,
    className: name === "description" ? "" : "code",
    placeholder: spellDefault(place.fallback) || example,
    spellCheck: false,
    value,
    onChange({ target: { value: typed } }: { target: { value: string } }) {
      const written = typed && toJson(typed, shape);
      setDraft({ typed, json: written || (place.optional ? undefined : '""') });
      write(written);
    },
  };
  if (shape.suggestions?.length) {
    return (
      <>
        <input {...common} list={`${where} suggestions`} />
        <datalist id={`${where} suggestions`}>
          {shape.suggestions.map(String).map((each) => (
            <option key={each} value={each} />
          ))}
        </datalist>
      </>
    );
  }
  const oneLine = shape.kind && !["template", "expression"].includes(shape.kind);
  if (oneLine) return <input {...common} list={`${shape.kind}-suggestions`} />;
  return (
    <textarea
      {...common}
      rows={1}
      title="Shift+Enter starts a new line"
      onKeyDown={(event) => event.key === "Enter" && !event.shiftKey && event.preventDefault()}
    />
  );
}

function Choice({ shape, ...place }: Place & { shape: Scalar }) {
  const [json = "", write] = useJson(place);
  const variables = members(useDocument(({ flow }) => find(flow.tree, ["variables"])));
  const options = new Set([
    ...(shape.choices ?? []).map((choice) => JSON.stringify(choice)),
    ...variables.map(([name]) => quote(`#{${name}}`)),
    json,
  ]);
  options.delete("");
  const fallback = spellDefault(place.fallback);
  const where = whereOf(place.path);
  return (
    <select
      id={where}
      aria-label={where}
      className={json ? "" : "unset"}
      value={json}
      onChange={(event) => write(event.target.value)}
    >
      <option value="">{fallback ? `${fallback} (default)` : "not set"}</option>
      {[...options].map((option) => (
        <option key={option} value={option}>
          {toTyped(option, shape)}
        </option>
      ))}
    </select>
  );
}
