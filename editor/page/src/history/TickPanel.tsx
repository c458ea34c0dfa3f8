import { X } from "lucide-react";
import { useEffect, useState } from "react";
import type { Attempt, Tick, TickInFull } from "../api";
import { brief, counted, duration, localTime, tickTime } from "../format";
import { usePolling } from "../panels/usePolling";
import { Button } from "../shell/Button";
import { askAboutState } from "../state/actions";
import { useLive } from "../state/live";
import { Mark } from "./Mark";
import { clearSelection, idOf, useSelection } from "./selection";

/** It is always there in a wide window, so that a click moves no column of the grid. */
export function TickPanel() {
  const tick = useSelection((selection) => selection.shown);
  return (
    <aside className={`tick-panel ${tick ? "" : "unused"}`} aria-label="Tick">
      {tick ? (
        <Details key={idOf(tick)} tick={tick} />
      ) : (
        <p className="empty">
          Click a tick to see its attempts, errors and log, and its path on the canvas.
        </p>
      )}
    </aside>
  );
}

function Details({ tick }: { tick: Tick }) {
  const { answer, error } = usePolling(`${tick.state} ${tick.attempt}`, 2000, () =>
    askAboutState<TickInFull>("tick", tick),
  );
  const [picked, pick] = useState<number>();
  const number = picked ?? answer?.attempt ?? 0;
  const attempt = answer?.attempts[number - 1];
  useEffect(() => {
    useLive.setState({ traced: attempt && attempt.shared_by === 1 ? attempt.units : null });
    return () => useLive.setState({ traced: null });
  }, [attempt]);
  return (
    <>
      <header>
        <div>
          <h2>{tickTime(tick.time)}</h2>
          <small>
            {tick.unit}
            {tick.key !== null && `, key ${tick.key}`}, UTC{tick.time.match(/[+-]\d\d:\d\d$/)}
          </small>
        </div>
        <Button icon={X} label="Close the tick" onClick={clearSelection} />
      </header>
      <div className="scroll">
        {error && <p className="note bad">{error}</p>}
        <ol className="attempts" aria-label="Attempts">
          {[...(answer?.attempts ?? []).entries()].map(([index, each]) => (
            <li key={index}>
              <button
                type="button"
                aria-pressed={index + 1 === number}
                onClick={() => pick(index + 1)}
              >
                <Mark state={each.stopped ? "skipped" : each.state} />
                <strong>{each.stopped ? "stopped" : each.state}</strong>
                <span className="clip">
                  {each.by}
                  {each.replayed && " and replay"}, {localTime(each.started)}
                </span>
                {each.seconds !== null && duration(each.seconds)}
              </button>
            </li>
          ))}
        </ol>
        {attempt && <AttemptDetails attempt={attempt} />}
        {answer && answer.fields.length > 0 && (
          <>
            <h3>Fields</h3>
            <dl>
              {answer.fields.map(([name, value]) => (
                <div key={name}>
                  <dt>{name}</dt> <dd>{value}</dd>
                </div>
              ))}
            </dl>
          </>
        )}
      </div>
    </>
  );
}

function AttemptDetails({ attempt }: { attempt: Attempt }) {
  const { errors, held_by, shared_by, units, seconds_by_unit, log, log_lines_dropped } = attempt;
  return (
    <>
      {[...errors.entries()].map(([index, { unit, exception, error }]) => (
        <p key={index} className={`note ${attempt.state === "failed" ? "bad" : "doubtful"}`}>
          <strong>
            {unit}: {exception}
          </strong>{" "}
          {error}
        </p>
      ))}
      {held_by.length > 0 && <p className="note doubtful">Held by {held_by.join(" and ")}.</p>}
      {shared_by > 1 && (
        <p className="hint">
          It shares its record and duration with {counted(shared_by - 1, "other tick")}, and has no
          counts of its own.
        </p>
      )}
      {Object.keys(units).length > 0 && (
        <table aria-label="Counts">
          <thead>
            <tr>
              <th>Unit</th>
              <th>In</th>
              <th>Out</th>
              <th>Took</th>
            </tr>
          </thead>
          <tbody>
            {Object.entries(units).map(([unit, { received, sent }]) => (
              <tr key={unit}>
                <td>{unit}</td>
                <td>{received ? brief(received) : ""}</td>
                <td>
                  {Object.entries(sent)
                    .map(([port, count]) =>
                      port === "out" ? brief(count) : `${brief(count)} ${port}`,
                    )
                    .join(", ")}
                </td>
                <td>{seconds_by_unit[unit] ? duration(seconds_by_unit[unit]) : ""}</td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
      <h3>Log</h3>
      {log.length === 0 && <p className="hint">Nothing was printed or logged.</p>}
      <ol className="lines" aria-label="Log">
        {[...log.entries()].map(([index, { time, unit, level, message }]) => (
          <li key={index} className={level} title={localTime(time)}>
            <span>{unit}</span> {message}
          </li>
        ))}
      </ol>
      {log_lines_dropped > 0 && (
        <p className="hint">{counted(log_lines_dropped, "more line")} not kept.</p>
      )}
    </>
  );
}
