/** The ways to write a value in another shape, or to unset it. */

import { useState } from "react";
import { hasComments } from "../flow/comments";
import * as json from "../flow/json";
import { Button } from "../shell/Button";
import { current, edit } from "../state/document";
import type { Place } from "./ScalarInput";
import { blankOf, type Shape } from "./schema";

const OFFERS = {
  scalar: "Write as one value",
  list: "Write as a list",
  map: "Write as fields",
  struct: "Write as details",
  file: "Read from a file",
};

/** A value in another shape. A lone value becomes a list's first item, and the other way round. */
function recast(text: string, node: json.Node | undefined, shape: Shape): string {
  if (shape.form === "list" && node?.type === "string") return `[${json.source(text, node)}]`;
  const [first] = json.items(node);
  return shape.form === "scalar" && first ? json.source(text, first) : blankOf(shape);
}

/** What `recast` would drop, in words. */
function lossOf(text: string, node: json.Node | undefined, shape: Shape): string | undefined {
  if (!node) return;
  const written = json.source(text, node);
  const items = json.items(node).length;
  if (shape.form === "scalar" && items > 1) return `Only the first of ${items} items will stay.`;
  if (hasComments(written)) return "Its comments will go.";
  const kept = shape.form === "list" ? node.type === "string" : shape.form === "scalar" && items;
  const blank = /^(""|null|\[\s*\]|\{\s*("\$file":\s*"")?\s*\})$/.test(written);
  if (!kept && !blank) return "What is written here will go.";
}

interface Props extends Place {
  node: json.Node | undefined;
  shape: Shape;
  shapes: Shape[];
}

export function Reshape({ path, optional, node, shape, shapes }: Props) {
  const [question, setQuestion] = useState<{ loss: string; other: Shape }>();

  function become(other: Shape) {
    setQuestion(undefined);
    edit((text) => {
      const value = recast(text, node, other);
      if (value === '""' && optional && other === shapes[0]) return json.remove(text, path);
      return json.setValue(text, path, value);
    });
  }
  function offer(other: Shape) {
    const loss = lossOf(current().flow.text, node, other);
    if (loss) setQuestion({ loss, other });
    else become(other);
  }

  if (question) {
    return (
      <div className="note doubtful question" role="alert">
        <span>{question.loss}</span>
        <Button onClick={() => setQuestion(undefined)}>Cancel</Button>
        <Button look="danger" onClick={() => become(question.other)}>
          Go on
        </Button>
      </div>
    );
  }
  const others = shapes.filter(({ form }) => form !== shape.form);
  return (
    <div className="swaps">
      {others.map((other) => (
        <button key={other.form} type="button" data-to={other.form} onClick={() => offer(other)}>
          {shape.form === "file" && other.form === "scalar" ? "Type it here" : OFFERS[other.form]}
        </button>
      ))}
      {optional && node && shape.form === "struct" && (
        <button type="button" onClick={() => edit((text) => json.remove(text, path))}>
          Remove {path.at(-1)}
        </button>
      )}
    </div>
  );
}
