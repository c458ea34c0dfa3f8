import { Plus } from "lucide-react";
import { useState } from "react";
import { type Overview as Answer, ask, flowPath, type Summary } from "../api";
import { brief, capitalised, counted, fromNow, localTime } from "../format";
import { describe, Mark } from "../history/Mark";
import { chooseOnly, idOf } from "../history/selection";
import { usePolling } from "../panels/usePolling";
import { Button } from "../shell/Button";
import { Steering } from "../shell/Steering";
import { Toast } from "../shell/Toast";
import { ThemeButton } from "../shell/Toolbar";
import { current } from "../state/document";
import { type Folder, leave, open } from "../state/files";
import { show, type Tab, type View } from "../state/ui";

type Flow = Answer["flows"][number];

const TONES: Partial<Record<Summary["condition"], string>> = {
  running: "good",
  paused: "doubtful",
  overdue: "bad",
  failing: "bad",
  down: "bad",
};

/** A flow that nobody has run or serves is a draft, and no fault. */
const conditionOf = ({ condition, has_run, served }: Summary) =>
  condition === "down" && !has_run && !served ? "never run" : condition;

function go(file: string, view: View, tab: Tab | null = null, then = () => {}) {
  function arrive() {
    show({ view, tab });
    then();
  }
  if (file === current().file) arrive();
  else leave(() => open(file).then(arrive));
}

const startFlow = () => ask<Folder>("flows").then(({ unused }) => go(unused, "editor"));

export function Overview() {
  const [actions, setActions] = useState(0);
  const { answer, error } = usePolling(`${actions}`, 2000, () => ask<Answer>("overview"));
  const [words, setWords] = useState("");
  const [only, setOnly] = useState<string>();
  const flows = answer?.flows ?? [];
  const conditions = Map.groupBy(flows, conditionOf);
  const wanted = flows.filter(
    (flow) =>
      `${flow.flow} ${flow.file}`.toLowerCase().includes(words.trim().toLowerCase()) &&
      (!only || conditionOf(flow) === only),
  );
  return (
    <>
      <header className="toolbar">
        <img src="icon.svg" alt="flowkit" width={24} height={24} />
        <h1>Flows</h1>
        <code className="clip">{answer?.path}</code>
        <Button icon={Plus} look="primary" onClick={startFlow}>
          New flow
        </Button>
        <ThemeButton />
      </header>
      <main className="overview scroll">
        <div className="filters">
          <input
            type="search"
            aria-label="Find a flow"
            placeholder="Find a flow"
            onChange={(event) => setWords(event.target.value)}
          />
          <Button look="quiet" aria-pressed={!only} onClick={() => setOnly(undefined)}>
            {counted(flows.length, "flow")}
          </Button>
          {[...conditions].sort().map(([condition, { length }]) => (
            <Button
              key={condition}
              look="quiet"
              className={TONES[condition]}
              aria-pressed={only === condition}
              onClick={() => setOnly(condition)}
            >
              <span className="dot" />
              {length} {condition}
            </Button>
          ))}
        </div>
        {error && <p className="note bad">{error}</p>}
        {wanted.length > 0 && (
          <table aria-label="Flows">
            <thead>
              <tr>
                <th>Flow</th>
                <th>State</th>
                <th>Recent ticks</th>
                <th>Next tick</th>
                <th colSpan={2}>Dead letters</th>
              </tr>
            </thead>
            <tbody>
              {wanted.map((flow) => (
                <Row key={flow.file} flow={flow} onAction={() => setActions(actions + 1)} />
              ))}
            </tbody>
          </table>
        )}
        {answer && wanted.length === 0 && (
          <p className="empty">
            {flows.length ? "No flow fits." : "This folder has no flows yet."}
          </p>
        )}
        <Toast />
      </main>
    </>
  );
}

function Row({ flow, onAction }: { flow: Flow; onAction: () => void }) {
  const { file, recent, next_tick, dead_letters, reason } = flow;
  const condition = conditionOf(flow);
  const last = recent.at(-1);
  const send = (action: string, more?: object) =>
    ask(`${flowPath(file)}/${action}`, { flow: flow.flow, ...more }).finally(onAction);
  return (
    <tr aria-label={flow.flow}>
      <td className="name">
        <button
          type="button"
          className="clip"
          title={file}
          onClick={() => go(file, last ? "history" : "editor")}
        >
          {flow.flow}
        </button>
      </td>
      <td className={`condition ${TONES[condition] ?? ""}`}>
        <strong>
          <span className="dot" />
          {capitalised(condition)}
          {flow.paused && condition !== "paused" && ", paused"}
        </strong>
        {reason && condition !== "never run" && <small title={reason}>{reason}</small>}
      </td>
      <td className="recent">
        <div>
          {recent.map((tick) => (
            <button
              key={idOf(tick)}
              type="button"
              tabIndex={-1}
              aria-label={describe(tick)}
              onClick={() => go(file, "history", null, () => chooseOnly([tick]))}
            >
              <Mark state={tick.state} title={describe(tick)} />
            </button>
          ))}
        </div>
        {last && <small>{fromNow(last.time)}</small>}
      </td>
      <td className="next">
        {next_tick && flow.running && !flow.paused && (
          <>
            {fromNow(next_tick)}
            <small>{localTime(next_tick)}</small>
          </>
        )}
      </td>
      <td className="kept">
        {dead_letters > 0 && (
          <button
            type="button"
            className="badge bad"
            aria-label={counted(dead_letters, "dead letter")}
            onClick={() => go(file, "history", "letters")}
          >
            {brief(dead_letters)}
          </button>
        )}
      </td>
      <td className="actions">
        <div>
          <Steering flow={flow} send={send} />
        </div>
      </td>
    </tr>
  );
}
