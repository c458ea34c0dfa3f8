import { X } from "lucide-react";
import { find } from "../flow/json";
import { Button } from "../shell/Button";
import { useDocument } from "../state/document";
import { show, useUi } from "../state/ui";
import { useAllInputs } from "./Outputs";
import type { Schema } from "./schema";
import { UnitForm } from "./UnitForm";
import { Settings } from "./Value";

const ZONES = (
  <datalist id="zone-suggestions">
    {[...new Set(["UTC", ...Intl.supportedValuesOf("timeZone")])].map((zone) => (
      <option key={zone} value={zone} />
    ))}
  </datalist>
);

const SHOWN_ELSEWHERE = ["$schema", "flowkit", "units", "links", "layout", "tests", "limits"];

export function Inspector() {
  const side = useUi((ui) => ui.side);
  const exists = useDocument(({ flow }) => side === "flow" || flow.units.has(side?.unit ?? ""));
  const catalog = useDocument((state) => state.catalog);
  if (!side || !exists) return null;
  return (
    <aside className="inspector" aria-label="Settings">
      {side === "flow" ? (
        <FlowForm />
      ) : (
        <UnitForm key={side.openedAs ?? side.unit} unit={side.unit} />
      )}
      {ZONES}
      <datalist id="unit-suggestions">
        {catalog.map(({ type }) => (
          <option key={type} value={type} />
        ))}
      </datalist>
    </aside>
  );
}

const portsOfPart = (description: string): Schema => ({
  type: "object",
  additionalProperties: { type: ["string", "array"], items: { type: "string" } },
  description,
});

function FlowForm() {
  const isPart = useDocument(
    ({ flow, trail }) =>
      trail.length > 0 || ["inputs", "outputs"].some((key) => find(flow.tree, [key])),
  );
  const ofFlow = {
    name: { type: "string", description: "State is kept under it. By default, the file's name." },
    on_error: { enum: useAllInputs(), description: "This input gets a copy of each dead letter." },
  };
  const ofPart = {
    inputs: portsOfPart("Each input of the part, and the `Unit.port` that it leads to."),
    outputs: portsOfPart("Each output of the part, and the `Unit.port` that it comes from."),
  };
  const properties: Record<string, Schema> = {
    variables: {
      type: "object",
      description:
        "Use one in any setting as `#{NAME}`. Keep a secret out of the file: give it the value " +
        "`#{env:NAME}`, and set NAME in the editor's environment. `#{env:NAME:-text}` has a default.",
    },
    description: { type: "string" },
    ...(isPart ? ofPart : ofFlow),
  };
  return (
    <>
      <header>
        <h2>Variables and flow settings</h2>
        <Button icon={X} label="Close" onClick={() => show({ side: null })} />
      </header>
      <div className="scroll">
        <Settings path={[]} properties={properties} others={SHOWN_ELSEWHERE} />
      </div>
    </>
  );
}
