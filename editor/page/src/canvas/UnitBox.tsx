import { Handle, type NodeProps, Position, useUpdateNodeInternals } from "@xyflow/react";
import { CircleAlert, TriangleAlert } from "lucide-react";
import { memo, useEffect, useRef } from "react";
import { useShallow } from "zustand/react/shallow";
import { spellEndpoint } from "../flow/links";
import { badgeOf, current, portsIn, typeNamed, useDocument } from "../state/document";
import { lettersAt, useLive } from "../state/live";
import { ownerOf, severityOf, useProblems } from "../state/problems";
import { notify, useUi, watch } from "../state/ui";
import type { UnitNode } from "./elements";
import { UnitAction } from "./UnitAction";
import { UnitIcon } from "./UnitIcon";
import { UnitState } from "./UnitState";

function Box({ id, data }: NodeProps<UnitNode>) {
  const { type = "", caption } = useDocument(useShallow(({ flow }) => ({ ...flow.units.get(id) })));
  const group = useDocument((state) => typeNamed(state, type)?.group);
  const problems = useProblems((problem) => ownerOf(problem) === id);
  const severity = severityOf(problems);
  const Alert = severity === "bad" ? CircleAlert : TriangleAlert;
  const far = useUi((ui) => ui.far);
  useRemeasuring(id, data);
  return (
    <div className={`unit ${severity}`}>
      <header>
        <UnitIcon type={type} group={group} />
        <div className="clip" title={`${id} (${type})`}>
          <strong className={id.length > 13 ? "long" : ""}>{id}</strong>
          <small>{type || "no type"}</small>
        </div>
        {severity && (
          <span
            className="alert"
            title={problems.map(({ where, message }) => `${where}: ${message}`).join("\n")}
          >
            <Alert size={16} aria-label={severity === "bad" ? "Has problems" : "Has warnings"} />
          </span>
        )}
        <UnitAction unit={id} type={type} />
      </header>
      <p className="caption clip" title={caption}>
        {caption}
      </p>
      <div className="ports">
        {(["inputs", "outputs"] as const).map((side) => (
          <ul key={side} className={side}>
            {data[side].map((port) => (
              <Port key={port} unit={id} side={side} port={port} />
            ))}
          </ul>
        ))}
      </div>
      {far ? <Distant name={id} group={group} /> : <UnitState name={id} />}
    </div>
  );
}

/** All that is drawn of a unit from afar. */
function Distant({ name, group }: { name: string; group: string | undefined }) {
  const failing = useLive((live) => lettersAt(live, name) > 0);
  return (
    <div className={`distant ${failing ? "bad" : ""}`} data-group={group} aria-hidden>
      {name}
    </div>
  );
}

/** React Flow notices a change of size, but not a renamed port. */
function useRemeasuring(id: string, ports: UnitNode["data"]) {
  const remeasure = useUpdateNodeInternals();
  const measured = useRef(ports);
  useEffect(() => {
    if (measured.current !== ports) remeasure(id);
    measured.current = ports;
  }, [id, ports, remeasure]);
}

/** An input's events are those of the outputs that lead to it: each click shows the next. */
function watchInput(input: string) {
  const outputs = [...current().diagram.hops.values()]
    .filter(({ target }) => spellEndpoint(target) === input)
    .map(({ source }) => spellEndpoint(source));
  const next = outputs[(outputs.indexOf(useUi.getState().watched ?? "") + 1) % outputs.length];
  if (next) watch(next);
  else notify(`No link leads to ${input}.`);
}

function Port({ unit, side, port }: { unit: string; side: "inputs" | "outputs"; port: string }) {
  const name = `${unit}.${port}`;
  const output = side === "outputs";
  const missing = useDocument((state) => portsIn(state)(unit)?.[side].includes(port) === false);
  const watched = useUi((ui) => output && ui.tab === "events" && ui.watched === name);
  const badge = useDocument(useShallow((state) => badgeOf(state, side, name)));
  const showEvents = () => (output ? watch(name) : watchInput(name));
  return (
    <li className={`${missing ? "missing" : ""} ${watched ? "watched" : ""}`} data-port={port}>
      <button
        type="button"
        className="clip"
        tabIndex={-1}
        title={`Show the events of ${name}`}
        onClick={showEvents}
      >
        {port}
      </button>
      <Handle
        id={port}
        type={output ? "source" : "target"}
        position={output ? Position.Right : Position.Left}
        onClick={showEvents}
      />
      {badge && (
        <span className={`badge ${badge.tone}`} title={badge.title}>
          {badge.label}
        </span>
      )}
    </li>
  );
}

/** Moving a unit changes nothing inside it. */
export const UnitBox = memo(Box, (a, b) => a.id === b.id && a.data === b.data);
