import type { Refusal, RunRequest, Tick } from "../api";
import { counted, tickTime } from "../format";
import { Button } from "../shell/Button";
import { askAboutState, explain, launch, offerWayOut, run, runOrApply } from "../state/actions";
import { current } from "../state/document";
import { save } from "../state/files";
import { runsElsewhere, useLive } from "../state/live";
import { closeDialog, notify, type WayOut } from "../state/ui";
import { Modal } from "./Modal";

const DAY_MS = 86_400_000;
const daysAgo = (days: number) => new Date(Date.now() - days * DAY_MS).toISOString().slice(0, 10);
const mutedIn = (fields: FormData) => fields.getAll("skip").map(String);

/** What was last asked for, to be corrected or asked for again. */
let last: RunRequest = { mode: "backfill", start: daysAgo(7), end: daysAgo(0), skip: [] };

function backfill(fields: FormData) {
  const [start, end] = [String(fields.get("start")), String(fields.get("end"))];
  last = { mode: "backfill", start, end, skip: mutedIn(fields) };
  const wish = { ...last, fresh: fields.has("fresh") };
  return launch(wish).catch((error) => {
    if (!offerWayOut(error, (how) => run({ ...wish, ...how }))) throw error;
  });
}

function Muting({ muted = [] }: { muted?: string[] }) {
  return (
    <fieldset>
      <legend>Units to mute, such as alerts</legend>
      <div className="ticks scroll">
        {[...current().flow.units.keys()].map((unit) => (
          <label key={unit}>
            <input type="checkbox" name="skip" value={unit} defaultChecked={muted.includes(unit)} />
            {unit}
          </label>
        ))}
      </div>
    </fieldset>
  );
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
        the zone of the flow's schedules. An unfinished backfill can be resumed under{" "}
        <em>Backfills</em>.
      </p>
      <Muting muted={last.skip} />
      <label className="tick">
        <input type="checkbox" name="fresh" />
        Start over, if this range was begun before
      </label>
    </Modal>
  );
}

function rerun(wish: { ticks: Tick[]; skip: string[] } & WayOut) {
  askAboutState<string>("rerun", wish).then(
    (ended) => notify(`Rerun of ${counted(wish.ticks.length, "tick")}: ${ended}`),
    (error: Error) => explain(error, (how) => rerun({ ...wish, ...how })),
  );
}

export function RerunDialog({ ticks }: { ticks: Tick[] }) {
  return (
    <Modal
      title={`Rerun ${counted(ticks.length, "tick")}?`}
      onSubmit={async (fields) => rerun({ ticks, skip: mutedIn(fields) })}
      actions={
        <Button type="submit" look="primary">
          Rerun
        </Button>
      }
    >
      <p>
        A rerun goes through the flow as it is on the screen. It really writes and sends, and
        repeats calls that had succeeded. The earlier dead letters of these ticks are then deleted.
      </p>
      <ul className="notes chosen scroll">
        {ticks.map(({ unit, time, key, state }) => (
          <li key={`${unit} ${time} ${key}`}>
            {tickTime(time)} <small>{[unit, key, state].filter(Boolean).join(", ")}</small>
          </li>
        ))}
      </ul>
      <Muting />
    </Modal>
  );
}

interface Choices {
  title: string;
  hint?: string;
  /** Each has its button's text, what it adds to the request, and whether it can do harm. */
  ways: [label: string, how: WayOut, harmful?: boolean][];
}

const CHOICES: Partial<Record<NonNullable<Refusal["reason"]>, Choices>> = {
  resume: {
    title: "Resuming would mix or lose work",
    hint: "Resuming keeps the state of the units that are still there. Starting over drops all of it.",
    ways: [
      ["Start over", { fresh: true, resume: false }, true],
      ["Resume anyway", { resume: true }],
    ],
  },
  refused: {
    title: "Refused, to keep the outputs right",
    hint: "Going on anyway may repeat or lose rows. For --skip, ask again and mute the unit.",
    ways: [["Go on anyway", { force: true }, true]],
  },
  confirm: { title: "Is this what you mean?", ways: [["Go on", { confirmed: true }]] },
};

export function RefusedDialog({
  refusal,
  retry,
}: {
  refusal: Refusal;
  retry: (how: WayOut) => unknown;
}) {
  const choices = refusal.reason && CHOICES[refusal.reason];
  if (!choices) return <ApplyFirstDialog />;
  const reasons = refusal.problems.length
    ? refusal.problems
    : [{ where: "", message: refusal.message }];
  function choose(how: WayOut) {
    closeDialog();
    retry(how);
  }
  return (
    <Modal
      title={choices.title}
      actions={choices.ways.map(([label, how, harmful]) => (
        <Button key={label} look={harmful ? "danger" : undefined} onClick={() => choose(how)}>
          {label}
        </Button>
      ))}
    >
      <ul className="notes reasons scroll">
        {reasons.map(({ where, message }) => (
          <li key={where + message}>
            {where && <code>{where}:</code>} {message}
          </li>
        ))}
      </ul>
      {choices.hint && <p className="hint">{choices.hint}</p>}
    </Modal>
  );
}

function ApplyFirstDialog() {
  const elsewhere = useLive(runsElsewhere);
  const served = useLive((live) => live.standing?.served);
  const [label, action] = elsewhere ? ["Save", save] : ["Apply", runOrApply];
  return (
    <Modal
      title="Apply first"
      onSubmit={async () => action()}
      actions={
        <Button type="submit" look="primary">
          {label}
        </Button>
      }
    >
      <p>
        Dead letters go back to the running flow, which differs from the one on the screen. Nothing
        was replayed, since they could fail again as before.
      </p>
      {elsewhere && (
        <p className="hint">
          {served
            ? "Saving applies the edit."
            : "Save the edit, and restart the flow where it runs."}
        </p>
      )}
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
      <p>What is discarded is deleted for good, and cannot be replayed. Newer letters stay.</p>
    </Modal>
  );
}
