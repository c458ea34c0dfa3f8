import { Check, Trash2, X } from "lucide-react";
import { useState } from "react";
import type { UnitType } from "../api";
import { UnitAction } from "../canvas/UnitAction";
import { UnitIcon } from "../canvas/UnitIcon";
import { useCanvas } from "../canvas/useCanvas";
import { UNIT_NAME } from "../flow/flow";
import { find, members, remove } from "../flow/json";
import { Button } from "../shell/Button";
import { current, edit, typeNamed, useDocument } from "../state/document";
import { erase, rename } from "../state/drawing";
import { useOwnProblems } from "../state/problems";
import { CronHelper } from "./CronHelper";
import { NameInput } from "./NameInput";
import { Notes, Prose } from "./Notes";
import { Outputs } from "./Outputs";
import type { Schema } from "./schema";
import { partsOf, Settings } from "./Value";

/** Holds what an import has left for a person to fill in. */
const TODO = "$todo";

const TYPE = {
  type: "string",
  "x-kind": "unit",
  description: "A unit's name, `module:Class`, or the path of a part.",
};

function objection(name: string) {
  if (!UNIT_NAME.test(name)) return "Write a letter, then letters, digits or underscores.";
  return current().flow.units.has(name) && "Another unit has that name.";
}

export function UnitForm({ unit }: { unit: string }) {
  const type = useDocument(({ flow }) => flow.units.get(unit)?.type ?? "");
  const described = useDocument((state) => typeNamed(state, type));
  const node = useDocument(({ flow }) => find(flow.tree, ["units", unit]));
  const { closeForm } = useCanvas();

  // The box stays once the type is known, or the cursor would be lost in the middle of a word.
  const [asksForType] = useState(!described);
  // What was set when the form opened comes first. The order then holds, so no box jumps away.
  const [written] = useState(() => members(node).map(([name]) => name));
  const { type: _, description, ...own } = described?.schema.properties ?? {};
  const properties: Record<string, Schema> = {
    ...((asksForType || !described) && { type: TYPE }),
    ...own,
    ...(description && { description }),
  };
  const parts = partsOf({ form: "struct", properties, required: [] }, node);
  const problems = useOwnProblems(
    ["units", unit],
    parts.filter((part) => part !== "type" || "type" in properties),
  );
  const helpers = {
    [find(node, ["schedules"]) ? "schedules" : "cron"]: <CronHelper unit={unit} presets />,
    every: <CronHelper unit={unit} />,
  };
  return (
    <>
      <header>
        <UnitIcon type={type} group={described?.group} />
        <NameInput
          name={unit}
          label="Unit name"
          objection={objection}
          onRename={(name) => rename(unit, name)}
        />
        <UnitAction unit={unit} type={type} inForm />
        <Button icon={Trash2} label="Delete unit" onClick={() => erase([unit], [])} />
        <Button icon={X} label="Close" onClick={closeForm} />
      </header>
      <div className="scroll" tabIndex={-1}>
        {described && <About {...described} />}
        <Notes problems={problems} />
        {find(node, [TODO]) && (
          <Button
            icon={Check}
            className="done"
            onClick={() => edit((text) => remove(text, ["units", unit, TODO]))}
          >
            Done: remove {TODO}
          </Button>
        )}
        <Settings
          path={["units", unit]}
          properties={properties}
          required={described?.schema.required ?? ["type"]}
          early={written}
          others={["type", TODO]}
          below={helpers}
        />
        <h3>Outputs</h3>
        <Outputs unit={unit} />
      </div>
    </>
  );
}

function About({ type, summary, description }: UnitType) {
  const more = description.replace(summary, "").trim();
  const lead = (
    <>
      <strong>{type}.</strong> <Prose text={summary} />
    </>
  );
  if (!more) return <div className="about">{lead}</div>;
  return (
    <details className="about">
      <summary>{lead}</summary>
      <p>
        <Prose text={more} />
      </p>
    </details>
  );
}
