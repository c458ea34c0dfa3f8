import { Check, Clock, createLucideIcon, type LucideIcon, Minus, Play, X } from "lucide-react";
import type { Outcome, Tick } from "../api";
import { duration, tickTime } from "../format";

const Exclamation = createLucideIcon("exclamation", [
  ["path", { d: "M12 3v11M12 20v1", key: "sign" }],
]);

/** Each outcome has a sign as well as a colour. */
export const SIGNS: Record<Outcome, LucideIcon> = {
  ok: Check,
  handled: Exclamation,
  failed: X,
  running: Play,
  waiting: Clock,
  skipped: Minus,
};

export function Mark({ state, title }: { state: Outcome; title?: string }) {
  const Sign = SIGNS[state];
  return (
    <span className="mark" data-state={state} title={title}>
      <Sign size={10} strokeWidth={3.5} aria-hidden />
    </span>
  );
}

export function describe({ unit, time, key, state, seconds, attempt }: Tick): string {
  const facts = [
    key,
    state,
    seconds !== null && duration(seconds),
    attempt > 1 && `attempt ${attempt}`,
  ];
  return [`${unit} ${tickTime(time)}`, ...facts].filter(Boolean).join(", ");
}
