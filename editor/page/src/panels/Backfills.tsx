import { Play, Square } from "lucide-react";
import type { Backfill } from "../api";
import { brief, counted, tickTime } from "../format";
import { ActionButton } from "../shell/ActionButton";
import { Progress } from "../shell/Progress";
import { askAboutState, run, stopRun } from "../state/actions";
import { isActive, type Live, useLive } from "../state/live";
import { usePolling } from "./usePolling";

const ownBackfill = (live: Live) =>
  [live, ...live.others].find((each) => each.mode === "backfill" && isActive(each));

export function Backfills() {
  const subject = useLive((live) => `${live.standing?.flow} ${ownBackfill(live)?.phase}`);
  const { answer, error } = usePolling(subject, 1000, () => askAboutState<Backfill[]>("backfills"));
  if (!answer?.length) {
    const none = "No backfills. One runs the flow's schedules over a past range.";
    return <p className="empty">{error ?? (answer && none)}</p>;
  }
  const alone = answer.filter(({ running }) => running).length === 1;
  return (
    <div className="scroll">
      <table className="backfills" aria-label="Backfills">
        <thead>
          <tr>
            <th>Range (UTC)</th>
            <th>State</th>
            <th colSpan={2}>Ticks ended</th>
          </tr>
        </thead>
        <tbody>
          {answer.map((backfill) => (
            <Row key={backfill.from + backfill.to} backfill={backfill} alone={alone} />
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** `alone`: only one backfill is running, so if the editor has one, that is it. */
function Row({ backfill, alone }: { backfill: Backfill; alone: boolean }) {
  const { from, to, running, finished, skip, error, dead_letters, progress } = backfill;
  const own = useLive(ownBackfill);
  const phase = running ? "running" : finished ? "finished" : error ? "failed" : "stopped";
  return (
    <tr>
      <td>
        {tickTime(from)} – {tickTime(to)}
      </td>
      <td className={`state ${phase}`}>{phase}</td>
      <td className="detail">
        {finished && "all "}
        {progress && (
          <>
            <Progress label={`Backfill from ${tickTime(from)}`} work={progress} />{" "}
            {brief(progress[0])} of {brief(progress[1])}{" "}
          </>
        )}
        {skip.length > 0 && <small>without {skip.join(", ")} </small>}
        {dead_letters > 0 && (
          <span className="badge bad">{counted(dead_letters, "dead letter")}</span>
        )}
        {error && <p className="note bad">{error}</p>}
      </td>
      <td>
        {!running && !finished && (
          <ActionButton
            icon={Play}
            look="quiet"
            disabled={Boolean(own)}
            action={() => run({ mode: "backfill", start: from, end: to, skip })}
          >
            Resume
          </ActionButton>
        )}
        {running && alone && own && (
          <ActionButton
            icon={Square}
            look="quiet"
            label="Stop the backfill"
            action={() => stopRun(own)}
          >
            Stop
          </ActionButton>
        )}
      </td>
    </tr>
  );
}
