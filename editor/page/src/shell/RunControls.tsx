import { ArrowLeftRight, FlaskConical, History, Play, RefreshCw, Square } from "lucide-react";
import { useShallow } from "zustand/react/shallow";
import type { Mode } from "../api";
import { capitalised } from "../format";
import { askAboutState, run, runOrApply, showRun, stop } from "../state/actions";
import { useDocument } from "../state/document";
import { isActive, type Live, runsElsewhere, storedRun, useLive } from "../state/live";
import { show } from "../state/ui";
import { ActionButton } from "./ActionButton";
import { Button } from "./Button";
import { Progress } from "./Progress";
import { Steering } from "./Steering";

const NAMES: Record<Mode, [name: string, underWay: string]> = {
  run: ["Live run", "Running"],
  dry: ["Dry run", "Dry run"],
  backfill: ["Backfill", "Backfilling"],
  rerun: ["Rerun", "Rerunning"],
  replay: ["Replay", "Replaying"],
};

export function RunControls() {
  const mode = useLive((live) => live.mode);
  const active = useLive(isActive);
  const asking = useLive((live) => live.asking);
  const standing = useLive((live) => (live.mode === "run" ? live.standing : null));
  const backfilling = useLive((live) =>
    [live, ...live.others].some((each) => each.mode === "backfill" && isActive(each)),
  );
  const canRun = useLive(({ standing }) => !standing?.running);
  return (
    <div className="run-controls">
      <OtherRuns />
      <Phase />
      {standing && <Steering flow={standing} send={askAboutState} />}
      {!backfilling && (
        <Button icon={History} onClick={() => show({ dialog: { kind: "backfill" } })}>
          Backfill
        </Button>
      )}
      {!active && (
        <ActionButton
          icon={FlaskConical}
          title="Run without state, and print what would be written or sent"
          disabled={asking}
          action={() => run({ mode: "dry" })}
        >
          Dry run
        </ActionButton>
      )}
      {!active && canRun && (
        <ActionButton icon={Play} look="primary" disabled={asking} action={runOrApply}>
          Run
        </ActionButton>
      )}
      {active && (mode === "run" || mode === "dry") && <Apply />}
      {active && (
        <ActionButton icon={Square} look="danger" action={stop}>
          Stop
        </ActionButton>
      )}
    </div>
  );
}

/** Runs of different modes go on side by side, and the canvas shows one of them. */
function OtherRuns() {
  const others = useLive((live) => live.others);
  const elsewhere = useLive((live) => live.standing?.running);
  return others.map(({ mode, phase }) => {
    const isLive = mode === "run";
    if (!isLive && !isActive({ phase }) && !(phase === "failed" && mode === "backfill"))
      return null;
    const word = isLive && !isActive({ phase }) ? elsewhere && "running" : phase;
    return (
      <Button
        key={mode}
        icon={ArrowLeftRight}
        look="quiet"
        className={`phase ${word || ""}`}
        title="Show this run"
        onClick={() => showRun(mode)}
      >
        {word ? `${NAMES[mode][0]}: ${word}` : NAMES[mode][0]}
      </Button>
    );
  });
}

/** The word for the shown run, and the class that colours it. */
function phaseOf(live: Live): [text: string, look: string] {
  const { mode, phase, standing } = live;
  const stored = storedRun(live);
  if (!live.connected) return ["Disconnected", "failed"];
  if (mode === "run" && standing?.paused && (phase === "running" || runsElsewhere(live)))
    return ["Paused", "paused"];
  if (stored?.running) return [stored.served ? "Served" : "Running elsewhere", "running"];
  if (stored && (stored.broken || phase === "failed")) return ["Failed", "failed"];
  if (stored) return [stored.finished ? "Finished" : "Stopped", ""];
  if (phase === "idle") return ["", ""];
  if (phase === "running") return [NAMES[mode][1], mode === "dry" ? "paused" : phase];
  return [mode === "dry" ? `Dry run ${phase}` : capitalised(phase), phase];
}

function backfillWork({ mode, phase, units }: Live): [number, number] {
  const shown = mode === "backfill" && phase === "running" ? Object.values(units) : [];
  const sum = (index: 0 | 1) =>
    shown.reduce((total, { progress }) => total + (progress?.[index] ?? 0), 0);
  return [sum(0), sum(1)];
}

function Phase() {
  const [text, look] = useLive(useShallow(phaseOf));
  const work = useLive(useShallow(backfillWork));
  if (!text) return null;
  return (
    <>
      {work[1] > 0 && <Progress label="Backfill" work={work} />}
      <output className={`phase ${look}`} aria-label="Run">
        <span className="dot" />
        {text}
      </output>
    </>
  );
}

function Apply() {
  const essence = useDocument(({ flow }) => flow.essence);
  const canApply = useLive(
    (live) => live.phase === "running" && !live.asking && live.essence !== essence,
  );
  return (
    <ActionButton
      icon={RefreshCw}
      look={canApply ? "primary" : undefined}
      title="Go on with the flow as it is now drawn"
      disabled={!canApply}
      action={runOrApply}
    >
      Apply
    </ActionButton>
  );
}
