import type { UnitStatus } from "../api";
import { brief, counted, localTime, percent } from "../format";
import { isActive, lettersAt, runsElsewhere, statusOf, useLive } from "../state/live";
import { show } from "../state/ui";

function doing({ state, received, queued, next, progress }: UnitStatus): string {
  if (progress?.[1]) return `${percent(progress)}% done`;
  if (queued) return `${brief(queued)} queued`;
  if (state === "waiting" && next) return `next ${localTime(next)}`;
  return received ? "" : state;
}

/** The line below a unit that says what it is doing in the run, or did for the chosen tick. */
export function UnitState({ name }: { name: string }) {
  const status = useLive((live) => statusOf(live, name));
  const tracing = useLive((live) => live.traced !== null);
  const active = useLive((live) => isActive(live) || runsElsewhere(live));
  const letters = useLive((live) => lettersAt(live, name));
  if (tracing) return status && <OnPath status={status} />;
  const received = status?.received ? `${brief(status.received)} in` : "";
  const text = (active && status && doing(status)) || received;
  return (
    <footer className={active ? status?.state : "idle"}>
      {text && <span className="dot" />}
      <span title={status?.facts.map((fact) => fact.join(": ")).join("\n")}>{text}</span>
      {letters > 0 && (
        <button type="button" className="nodrag" onClick={() => show({ tab: "letters" })}>
          {counted(letters, "dead letter")}
        </button>
      )}
    </footer>
  );
}

function OnPath({ status: { received, sent } }: { status: UnitStatus }) {
  return (
    <footer className={`on-path ${sent.error ? "bad" : ""}`}>
      {received > 0 && <span>{brief(received)} in</span>}
      {sent.error && <strong>{brief(sent.error)} failed</strong>}
    </footer>
  );
}
