import { X } from "lucide-react";
import { Children, type ReactNode, useState } from "react";
import { giveUpCalls, goBack, stopRun } from "../state/actions";
import { edit, isEdited, useDocument } from "../state/document";
import { isActive, runsElsewhere, storedRun, useLive } from "../state/live";
import { ActionButton } from "./ActionButton";
import { Button } from "./Button";

type Offer = [label: string, action: () => unknown];

function Bar({ tone, offer, children }: { tone: string; offer?: Offer; children: ReactNode }) {
  const said = Children.toArray(children).join("");
  const [dismissed, dismiss] = useState<string>();
  if (said === dismissed) return null;
  return (
    <aside className={`notice ${tone}`} aria-label="Notice">
      <p>{said}</p>
      {offer && (
        <ActionButton key={offer[0]} action={offer[1]}>
          {offer[0]}
        </ActionButton>
      )}
      <Button icon={X} label="Dismiss" onClick={() => dismiss(said)} />
    </aside>
  );
}

/** The one thing about the run that the canvas cannot show, with what can be done about it. */
export function Notice() {
  const live = useLive();
  const essence = useDocument(({ flow }) => flow.essence);
  const edited = useDocument(isEdited);
  const { phase, before, failure, urgency, standing, unreadable } = live;
  const units = Object.entries(live.units);
  const back: Offer | undefined =
    before === null ? undefined : ["Go back to before the edit", () => goBack(before)];

  if (unreadable) return <Bar tone="bad">The flow's state cannot be read: {unreadable}</Bar>;
  const awaited = units.filter(([, { state }]) => state === "working").map(([name]) => name);
  if (phase === "stopping" && urgency > 1) {
    return (
      <Bar tone="doubtful" offer={["Kill the process", () => stopRun(live, 3)]}>
        Waiting for the last checkpoint.
      </Bar>
    );
  }
  if ((phase === "stopping" || phase === "applying") && awaited.length) {
    const giveUp = phase === "applying" ? giveUpCalls : () => stopRun(live, 2);
    return (
      <Bar tone="doubtful" offer={["Give up", giveUp]}>
        Waiting up to 30 s for the calls of {awaited.join(" and ")}. A call that is given up is made
        again when the flow resumes.
      </Bar>
    );
  }
  if (phase === "failed" && !runsElsewhere(live))
    return (
      <Bar tone="bad" offer={back}>
        {failure}
      </Bar>
    );
  if (storedRun(live)?.broken || (live.mode === "run" && standing?.served && standing.broken)) {
    return <Bar tone="bad">{standing?.reason}</Bar>;
  }
  if (isActive(live) && !edited && !live.asking && live.essence && live.essence !== essence) {
    return (
      <Bar tone="doubtful" offer={["Show the running flow", () => edit(() => live.text)]}>
        The running flow differs from this saved one, and the counts are the running flow's.
      </Bar>
    );
  }
  const failing = units.filter(([, unit]) => unit.dead_letters).map(([name]) => name);
  if (phase === "running" && back && failing.length) {
    return (
      <Bar tone="bad" offer={back}>
        Events have failed at {failing.join(" and ")} since the edit was applied.
      </Bar>
    );
  }
  if (runsElsewhere(live) && edited) {
    const how = standing?.served
      ? "Saving applies the edit."
      : "Save the edit, and restart it there.";
    return <Bar tone="doubtful">Another process runs this flow from its file. {how}</Bar>;
  }
  return null;
}
