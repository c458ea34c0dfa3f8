import { RotateCcw, Trash2 } from "lucide-react";
import type { Letter } from "../api";
import { counted, localTime } from "../format";
import { ActionButton } from "../shell/ActionButton";
import { Button } from "../shell/Button";
import { askAboutState, explain } from "../state/actions";
import { letterCount, useLive } from "../state/live";
import { notify, show, type WayOut } from "../state/ui";
import { usePolling } from "./usePolling";

interface Kept {
  total: number;
  /** Of all that the store had when it was asked, so that "all" never means more than was shown. */
  ids: string[];
  letters: Letter[];
}

interface Replayed {
  posted: number;
  stay: string[];
  /** How the replay ended, unless a running flow took the letters. */
  ended?: string;
}

async function replay(letters: string[], how: WayOut = {}) {
  try {
    const { posted, stay, ended } = await askAboutState<Replayed>("replay", { letters, ...how });
    const count = counted(posted, "dead letter");
    const done = ended ? `Replayed ${count}. ${ended}` : `Handed ${count} to the running flow.`;
    notify(stay.length ? `${done} Others stay: ${stay.join(" ")}` : done, stay.length > 0);
  } catch (error) {
    explain(error as Error, (how) => replay(letters, how));
  }
}

function discard(letters: string[]) {
  const proceed = () => askAboutState("discard", { letters });
  show({ dialog: { kind: "discard", count: letters.length, proceed } });
}

export function Letters() {
  const subject = useLive((live) => `${live.standing?.flow} ${live.mode} ${letterCount(live)}`);
  const { answer, error } = usePolling(subject, 2000, () => askAboutState<Kept>("letters"));
  if (!answer) return <p className="empty">{error}</p>;
  const { total, ids, letters } = answer;
  if (total === 0) {
    return (
      <p className="empty">
        No dead letters. A failed event is kept here unless its unit's error is linked.
      </p>
    );
  }
  return (
    <>
      <div className="strip">
        <span>
          {counted(total, "dead letter")}
          {total > letters.length && `, of which the first ${letters.length} are shown`}
        </span>
        {ids.length > 0 && (
          <div>
            <ActionButton icon={RotateCcw} look="quiet" action={() => replay(ids)}>
              Replay all
            </ActionButton>
            <Button icon={Trash2} look="quiet" onClick={() => discard(ids)}>
              Discard all
            </Button>
          </div>
        )}
      </div>
      <div className="scroll">
        <table className="letters" aria-label="Dead letters">
          <thead>
            <tr>
              <th>Failed</th>
              <th>Unit</th>
              <th>Error</th>
              <th colSpan={2}>Event</th>
            </tr>
          </thead>
          <tbody>
            {[...letters.entries()].map(([position, letter]) => (
              <Row key={letter.id ?? `unkept ${position}`} letter={letter} />
            ))}
          </tbody>
        </table>
      </div>
    </>
  );
}

function Row({ letter }: { letter: Letter }) {
  const { id, time, unit, exception, error, fields, replayable } = letter;
  const event = fields.map((field) => field.join(": "));
  return (
    <tr>
      <td>{time ? localTime(time) : "not kept"}</td>
      <td>{unit}</td>
      <td className="error">
        <strong>{exception}</strong> {error}
      </td>
      <td className="event" title={event.join("\n")}>
        {`{${event.join(", ")}}`}
      </td>
      <td>
        {id && (
          <div>
            <ActionButton
              icon={RotateCcw}
              label={`Replay letter ${id}`}
              disabled={!replayable}
              action={() => replay([id])}
            />
            <Button icon={Trash2} label={`Discard letter ${id}`} onClick={() => discard([id])} />
          </div>
        )}
      </td>
    </tr>
  );
}
