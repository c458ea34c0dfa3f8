import type { Problem, RunRequest } from "../api";
import { counted } from "../format";
import { Button } from "../shell/Button";
import { current } from "../state/document";
import { launch, offerWayOut, run } from "../state/live";
import { closeDialog } from "../state/ui";
import { Modal } from "./Modal";

const DAY_MS = 86_400_000;
const daysAgo = (days: number) => new Date(Date.now() - days * DAY_MS).toISOString().slice(0, 10);

/** What was last asked for: the same range resumes a backfill that was stopped. */
let last: RunRequest = { mode: "backfill", start: daysAgo(7), end: daysAgo(0), skip: [] };

function backfill(fields: FormData) {
  last = {
    mode: "backfill",
    start: String(fields.get("start")),
    end: String(fields.get("end")),
    skip: fields.getAll("skip").map(String),
  };
  return launch({ ...last, fresh: fields.has("fresh") }).catch((error) => {
    if (!offerWayOut(last, error)) throw error;
  });
}

export function BackfillDialog() {
  return (
    <Modal
      title="Backfill"
      onSubmit={backfill}
      actions={
        <Button type="submit" look="primary">
          Start
        </Button>
      }
    >
      <p>
        Runs the flow's schedules over a past range, as fast as it can and with state of its own. It
        really writes and sends.
      </p>
      <div className="pair">
        <label className="field">
          From
          <input name="start" className="code" required defaultValue={last.start} />
        </label>
        <label className="field">
          To
          <input name="end" className="code" required defaultValue={last.end} />
        </label>
      </div>
      <p className="hint">
        A date, or a time such as <code>2026-03-01 09:00+01:00</code>. Without an offset it is in
        the zone of the flow's schedules.
      </p>
      <fieldset>
        <legend>Units to mute, such as alerts</legend>
        <div className="ticks scroll">
          {[...current().flow.units.keys()].map((unit) => (
            <label key={unit}>
              <input
                type="checkbox"
                name="skip"
                value={unit}
                defaultChecked={last.skip?.includes(unit)}
              />
              {unit}
            </label>
          ))}
        </div>
      </fieldset>
      <label className="tick">
        <input type="checkbox" name="fresh" />
        Start over, if this range was begun before
      </label>
    </Modal>
  );
}

export function ResumeDialog({ wish, problems }: { wish: RunRequest; problems: Problem[] }) {
  function choose(how: Partial<RunRequest>) {
    closeDialog();
    run({ ...wish, ...how });
  }
  return (
    <Modal
      title="Resuming would mix or lose work"
      actions={
        <>
          <Button look="danger" onClick={() => choose({ fresh: true })}>
            Start over
          </Button>
          <Button onClick={() => choose({ resume: true })}>Resume anyway</Button>
        </>
      }
    >
      <ul className="notes scroll">
        {problems.map(({ where, message }) => (
          <li key={where + message}>
            {where && <code>{where}:</code>} {message}
          </li>
        ))}
      </ul>
      <p className="hint">
        Resuming keeps the state of the units that are still there. Starting over drops all of it.
      </p>
    </Modal>
  );
}

export function DiscardDialog(props: { count: number; proceed: () => Promise<unknown> }) {
  return (
    <Modal
      title={`Discard ${counted(props.count, "dead letter")}?`}
      onSubmit={props.proceed}
      actions={
        <Button type="submit" look="danger">
          Discard
        </Button>
      }
    >
      <p>What is discarded is deleted for good, and cannot be replayed.</p>
    </Modal>
  );
}
