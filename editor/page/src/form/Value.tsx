/** The editor for any value that a schema describes. It calls itself for what is nested. */

import { Plus, X } from "lucide-react";
import { type ReactNode, useState } from "react";
import { hasComments } from "../flow/comments";
import { freeName } from "../flow/flow";
import * as json from "../flow/json";
import { Button } from "../shell/Button";
import { edit, useDocument } from "../state/document";
import { severityOf, useOwnProblems, whereOf } from "../state/problems";
import { NameInput } from "./NameInput";
import { Notes, Prose } from "./Notes";
import { type Place, ScalarInput } from "./ScalarInput";
import { blankOf, type Schema, type Shape, shapeFor, shapesOf } from "./schema";

const FORM_NAMES = { scalar: "one value", list: "a list", map: "fields", struct: "details" };

const useNode = (path: json.Path) => useDocument(({ flow }) => json.find(flow.tree, path));
const blankFor = (schema: Schema) => blankOf(shapeFor(shapesOf(schema), undefined));

/** Remove a value, and with it the structs and lists of a unit that held nothing else. */
function removeValue(path: json.Path) {
  edit((text) => {
    const parent = path.slice(0, -1);
    const node = json.find(json.parse(text), parent);
    const alone = node?.children?.length === 1 && !hasComments(json.source(text, node));
    return json.remove(text, alone && typeof parent.at(-1) === "string" ? parent : path);
  });
}

/** The keys or indexes that get an editor of their own. */
export function partsOf(shape: Shape, node: json.Node | undefined): json.Path {
  if (shape.form === "scalar") return [];
  const declared = shape.form === "struct" ? Object.keys(shape.properties) : [];
  return [...declared, ...json.items(node).keys(), ...json.members(node).map(([key]) => key)];
}

/** A value in another shape. A lone value becomes a list's first item, and the other way round. */
function recast(text: string, node: json.Node | undefined, shape: Shape): string {
  if (shape.form === "list" && node?.type === "string") return `[${json.source(text, node)}]`;
  const [first] = json.items(node);
  return shape.form === "scalar" && first ? json.source(text, first) : blankOf(shape);
}

export function Value({ schema, ...place }: Place & { schema: Schema }) {
  const { path } = place;
  const shapes = shapesOf(schema);
  const node = useNode(path);
  const shape = shapeFor(shapes, node);
  const problems = useOwnProblems(path, partsOf(shape, node));
  function become(other: Shape) {
    edit((text) => {
      const value = recast(text, node, other);
      if (value === '""' && place.optional && other === shapes[0]) return json.remove(text, path);
      return json.setValue(text, path, value);
    });
  }
  return (
    <div className={`value ${severityOf(problems)}`} data-form={shape.form}>
      {shape.form === "scalar" && <ScalarInput shape={shape} {...place} />}
      {shape.form === "list" && <List path={path} item={shape.item} />}
      {shape.form === "map" && <Mapping path={path} item={shape.item} />}
      {shape.form === "struct" && <Struct path={path} {...shape} />}
      {shapes
        .filter((other) => other.form !== shape.form)
        .map((other) => (
          <button key={other.form} type="button" className="swap" onClick={() => become(other)}>
            Write as {FORM_NAMES[other.form]}
          </button>
        ))}
      {!node && shape.form !== "struct" && <Default value={place.fallback} />}
      <Notes problems={problems} />
    </div>
  );
}

/** A list or an object that applies until something is written, which no placeholder can show. */
function Default({ value }: { value: unknown }) {
  if (!value || typeof value !== "object" || Object.keys(value).length === 0) return null;
  return (
    <p className="hint">
      By default <code>{JSON.stringify(value)}</code>
    </p>
  );
}

interface SettingsProps {
  path: json.Path;
  properties: Record<string, Schema>;
  required?: string[];
  /** Keys that are shown elsewhere. */
  others?: string[];
  /** What to show below some of the settings. */
  below?: Record<string, ReactNode>;
}

export function Settings({ path, properties, required = [], others = [], below }: SettingsProps) {
  const unknown = json
    .members(useNode(path))
    .filter(([name]) => !Object.hasOwn(properties, name) && !others.includes(name));
  const urgency = ([name]: [string, Schema]) => Number(required.includes(name));
  const settings = Object.entries(properties).toSorted((a, b) => urgency(b) - urgency(a));
  return (
    <>
      {unknown.map(([name]) => (
        <Row key={name} path={[...path, name]} item={{}}>
          <code className="name">{name}</code>
        </Row>
      ))}
      {settings.map(([name, schema]) => (
        <div key={name} className="setting">
          <label htmlFor={whereOf([...path, name])}>
            {name}
            {required.includes(name) && <small>required</small>}
          </label>
          <Value schema={schema} path={[...path, name]} optional fallback={schema.default} />
          {schema.description && (
            <p className="hint">
              <Prose text={schema.description} />
            </p>
          )}
          {below?.[name]}
        </div>
      ))}
    </>
  );
}

/** One that is not set stays folded, so that it does not bury the settings after it. */
function Struct(props: SettingsProps) {
  const [foldable] = useState(useNode(props.path) === undefined);
  if (!foldable) {
    return (
      <div className="nested">
        <Settings {...props} />
      </div>
    );
  }
  return (
    <details className="nested">
      <summary className="clip">{Object.keys(props.properties).join(", ")}</summary>
      <Settings {...props} />
    </details>
  );
}

interface Collection {
  path: json.Path;
  item: Schema;
}

function Row({ path, item, children }: Collection & { children?: ReactNode }) {
  return (
    <div className="row">
      {children}
      <Value schema={item} path={path} />
      <Button icon={X} label={`Remove ${whereOf(path)}`} onClick={() => removeValue(path)} />
    </div>
  );
}

/** Adds a blank entry, and puts the cursor in it. */
function Add({ path, item, at }: Collection & { at: string | number }) {
  function add(button: HTMLElement) {
    edit((text) => json.setValue(text, [...path, at], blankFor(item)));
    requestAnimationFrame(() => {
      const box = button.previousElementSibling?.querySelector<HTMLInputElement>("input, textarea");
      box?.focus();
      box?.select();
    });
  }
  return (
    <Button
      icon={Plus}
      look="quiet"
      className="add"
      aria-label={`Add to ${whereOf(path)}`}
      onClick={(event) => add(event.currentTarget)}
    >
      Add
    </Button>
  );
}

function List({ path, item }: Collection) {
  const indexes = [...json.items(useNode(path)).keys()];
  return (
    <>
      {indexes.map((index) => (
        <Row key={index} path={[...path, index]} item={item} />
      ))}
      <Add path={path} item={item} at={indexes.length} />
    </>
  );
}

function Mapping({ path, item }: Collection) {
  const names = json.members(useNode(path)).map(([name]) => name);
  const objection = (name: string) =>
    name ? names.includes(name) && "That name is taken." : "It needs a name.";
  // Rows are told apart by position, so that renaming one keeps the cursor in it.
  return (
    <>
      {[...names.entries()].map(([position, name]) => (
        <Row key={position} path={[...path, name]} item={item}>
          <NameInput
            name={name}
            label={`Name of ${whereOf([...path, name])}`}
            objection={objection}
            onRename={(to) => edit((text) => json.renameKey(text, [...path, name], to))}
          />
        </Row>
      ))}
      <Add path={path} item={item} at={freeName("name", new Set(names))} />
    </>
  );
}
