import type { KeyboardEvent } from "react";
import type { GridTick } from "../api";
import { duration, tickTime } from "../format";
import { useDocument } from "../state/document";
import { describe, Mark } from "./Mark";
import { choose, idOf, useSelection } from "./selection";

/* history.css knows these sizes. */
const COLUMN_WIDTH = 18;
const NAMES_WIDTH = 128;
const COLUMNS_PER_LABEL = 8;

export const columnsIn = (width: number) =>
  Math.max(4, Math.floor((width - NAMES_WIDTH) / COLUMN_WIDTH));

/** The flow's units from left to right, with those of its parts and any that have since gone. */
function useRows(ticks: GridTick[]): string[] {
  const points = useDocument(({ diagram }) => diagram.points);
  const reached = ticks.flatMap(({ units }) => Object.keys(units ?? {}));
  if (reached.length === 0) return [];
  const outer = (name: string) => name.split("/")[0] ?? name;
  const opened = new Set(reached.filter((name) => name.includes("/")).map(outer));
  const names = new Set([...[...points.keys()].filter((name) => !opened.has(name)), ...reached]);
  const at = (name: string) => points.get(outer(name)) ?? { x: Number.MAX_VALUE, y: 0 };
  return [...names].sort((a, b) => at(a).x - at(b).x || at(a).y - at(b).y);
}

/** The date, and the time of day unless all ticks share it. */
function labeller(ticks: GridTick[]) {
  const distinct = (from: number, to: number) =>
    new Set(ticks.map(({ time }) => time.slice(from, to))).size > 1;
  const [daily, bySecond] = [ticks.length > 1 && !distinct(11, 19), distinct(17, 19)];
  return ({ time }: GridTick) =>
    daily ? time.slice(0, 10) : tickTime(time).slice(5, bySecond ? 19 : 16);
}

function moveWithArrows({ key, currentTarget }: KeyboardEvent) {
  const step = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" } as const;
  const next = key === "ArrowLeft" || key === "ArrowRight" ? currentTarget[step[key]] : null;
  if (!(next instanceof HTMLButtonElement)) return;
  next.focus();
  next.click();
}

/** A column for each tick: how long it took, its outcome, and that of each unit which it reached. */
export function Grid({ ticks }: { ticks: GridTick[] }) {
  const rows = useRows(ticks);
  const chosen = new Set(useSelection((selection) => selection.chosen).map(idOf));
  const shown = useSelection((selection) => selection.shown);
  const longest = Math.max(...ticks.map(({ seconds }) => seconds ?? 0));
  const label = labeller(ticks);
  const tabStop = ticks.find((tick) => shown && idOf(tick) === idOf(shown)) ?? ticks.at(-1);
  return (
    <div className="grid scroll">
      <div className="names" aria-hidden>
        <span className="scale">
          <small>{duration(longest)}</small>
          <small>duration</small>
        </span>
        <strong>Tick</strong>
        {rows.map((unit) => (
          <span key={unit} className="clip" title={unit}>
            {unit}
          </span>
        ))}
      </div>
      {ticks.map((tick, index) => (
        <button
          key={idOf(tick)}
          type="button"
          className={`column ${tick.units || tick.state === "skipped" ? "" : "unrecorded"}`}
          data-state={tick.state}
          aria-label={describe(tick)}
          aria-pressed={chosen.has(idOf(tick))}
          title={[describe(tick), tick.error].filter(Boolean).join("\n")}
          tabIndex={tick === tabStop ? 0 : -1}
          onClick={(event) => choose(tick, ticks, event)}
          onKeyDown={moveWithArrows}
        >
          <span className="when">
            {index % COLUMNS_PER_LABEL === 0 && (index === 0 || index + 4 < ticks.length) && (
              <small>{label(tick)}</small>
            )}
          </span>
          <span className="bar">
            {tick.seconds !== null && (
              <i style={{ height: `${(100 * tick.seconds) / (longest || 1)}%` }} />
            )}
          </span>
          <span className={`whole ${tick.attempt > 1 ? "repeated" : ""}`}>
            <Mark state={tick.state} />
          </span>
          {rows.map((unit) => {
            const state =
              tick.units && Object.hasOwn(tick.units, unit) ? tick.units[unit] : undefined;
            return (
              <span key={unit} className="cell" data-unit={unit}>
                {state && <Mark state={state} />}
              </span>
            );
          })}
        </button>
      ))}
    </div>
  );
}
