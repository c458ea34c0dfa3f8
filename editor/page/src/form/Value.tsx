/** The editor for any value that a schema describes. It calls itself for what is nested. */

import { FileText, Plus, X } from "lucide-react";
import { type ReactNode, useState } from "react";
import { hasComments } from "../flow/comments";
import { freeName } from "../flow/flow";
import * as json from "../flow/json";
import { Button } from "../shell/Button";
import { edit, useDocument } from "../state/document";
import { renameEntry } from "../state/drawing";
import { severityOf, useOwnProblems, whereOf } from "../state/problems";
import { NameInput } from "./NameInput";
import { Notes, Prose } from "./Notes";
import { Reshape } from "./Reshape";
import { type Place, ScalarInput } from "./ScalarInput";
import {
  blankOf,
  FILE,
  isProse,
  type Scalar,
  type Schema,
  type Shape,
  shapeFor,
  shapesOf,
} from "./schema";

const PATH: Scalar = { form: "scalar", types: ["string"], kind: "file" };
const VARIABLE_NAME = /^\w[\w.-]*$/;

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
  if (shape.form === "scalar" || shape.form === "file") return [];
  const declared = shape.form === "struct" ? Object.keys(shape.properties) : [];
  return [...declared, ...json.items(node).keys(), ...json.members(node).map(([key]) => key)];
}

export function Value({ schema, ...place }: Place & { schema: Schema }) {
  const { path } = place;
  const own = shapesOf(schema);
  const node = useNode(path);
  const shape = shapeFor(own, node);
  const offersFile = place.optional && own.length === 1 && own.some(isProse);
  const problems = useOwnProblems(path, partsOf(shape, node));
  return (
    <div className={`value ${severityOf(problems)}`} data-form={shape.form}>
      {shape.form === "scalar" && <ScalarInput shape={shape} {...place} />}
      {shape.form === "file" && (
        <>
          <FileText size={14} aria-label="The text of the file" />
          <ScalarInput shape={PATH} path={[...path, "$file"]} />
        </>
      )}
      {shape.form === "list" && <List path={path} item={shape.item} />}
      {shape.form === "map" && <Mapping path={path} item={shape.item} />}
      {shape.form === "struct" && <Struct path={path} shape={shape} />}
      <Reshape {...place} node={node} shape={shape} shapes={offersFile ? [...own, FILE] : own} />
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
  /** Those that come right after the required ones. */
  early?: string[];
  /** Keys that are shown elsewhere. */
  others?: string[];
  /** What to show below some of the settings. */
  below?: Record<string, ReactNode>;
}

export function Settings(props: SettingsProps) {
  const { path, properties, required = [], early = [], others = [], below } = props;
  const unknown = json
    .members(useNode(path))
    .filter(([name]) => !Object.hasOwn(properties, name) && !others.includes(name));
  const urgency = ([name]: [string, Schema]) =>
    required.includes(name) ? 2 : Number(early.includes(name));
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

/** One that is not set takes a single line, so that it does not bury the settings after it. */
function Struct({ path, shape }: { path: json.Path; shape: Shape & { form: "struct" } }) {
  const node = useNode(path);
  const [foldable] = useState(!node && shape.required.length === 0);
  const settings = <Settings path={path} {...shape} />;
  if (foldable) {
    return (
      <details className="nested">
        <summary className="clip">{Object.keys(shape.properties).join(", ")}</summary>
        {settings}
      </details>
    );
  }
  if (node?.type === "object") return <div className="nested">{settings}</div>;
  return (
    <Button
      icon={Plus}
      look="quiet"
      className="add"
      onClick={() => edit((text) => json.setValue(text, path, blankOf(shape)))}
    >
      Add {path.at(-1)}
    </Button>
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
  function objection(name: string) {
    if (!name) return "It needs a name.";
    const unusable = whereOf(path) === "variables" && !VARIABLE_NAME.test(name);
    if (unusable) return "Write letters, digits or underscores.";
    return names.includes(name) && "That name is taken.";
  }
  // Rows are told apart by position, so that renaming one keeps the cursor in it.
  return (
    <>
      {[...names.entries()].map(([position, name]) => (
        <Row key={position} path={[...path, name]} item={item}>
          <NameInput
            name={name}
            label={`Name of ${whereOf([...path, name])}`}
            objection={objection}
            onRename={(to) => renameEntry(path, name, to)}
          />
        </Row>
      ))}
      <Add path={path} item={item} at={freeName("name", new Set(names))} />
    </>
  );
}
