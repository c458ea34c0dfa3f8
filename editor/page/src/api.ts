/** The server's interface. Addresses are relative, so each carries the launch's token. */

import type { Ports } from "./flow/links";
import type { Schema } from "./form/schema";

export interface UnitType extends Ports {
  type: string;
  group: string;
  summary: string;
  description: string;
  schema: Schema;
}

export interface Problem {
  /** "Unit.setting", 'link "..."', or a key of the flow. */
  where: string;
  message: string;
  warning?: boolean;
}

export interface Checked {
  problems: Problem[];
  ports: Record<string, Ports & { type: string }>;
  /** The flow's own `module:Class` types, its parts, and the others in its parts folder. */
  types: UnitType[];
}

export interface Stored {
  text: string;
  /** Null for a file that is not on disk yet. */
  version: string | null;
}

export interface Timetable {
  description: string;
  dialect: string | null;
  zone: string;
  warnings: string[];
  times: string[];
}

export type Mode = "run" | "dry" | "backfill" | "rerun" | "replay";

export interface RunRequest {
  mode: Mode;
  fresh?: boolean;
  resume?: boolean;
  force?: boolean;
  confirmed?: boolean;
  press?: string;
  start?: string;
  end?: string;
  skip?: string[];
}

export interface RunStatus {
  phase:
    | "idle"
    | "starting"
    | "running"
    | "applying"
    | "stopping"
    | "finished"
    | "stopped"
    | "failed";
  mode: Mode;
  /** The flow that is running. */
  text: string;
  /** Tells this run from the next. */
  launch: number;
  /** How many times it has been told to stop. */
  urgency: number;
  /** The text that ran until the last edit was applied. */
  before: string | null;
  failure: string | null;
}

/** How a flow stands in its store, whoever runs it. */
export interface Summary {
  /** The name under which it keeps its state. */
  flow: string;
  condition:
    | "running"
    | "paused"
    | "finished"
    | "stopped"
    | "never run"
    | "down"
    | "failing"
    | "overdue";
  reason: string | null;
  /** Whether it could not go on, or an edit of it could not be served. */
  broken: boolean;
  running: boolean;
  served: boolean;
  paused: boolean;
  finished: boolean;
  has_run: boolean;
  next_tick: string | null;
  dead_letters: number;
  schedules: string[];
}

export interface Standing extends Summary {
  has_store: boolean;
  units: Record<string, UnitStatus>;
  letters_by_unit: Record<string, number>;
  unfinished_backfills: number;
}

export interface Overview {
  path: string;
  flows: (Summary & { file: string; recent: Tick[] })[];
}

export type Outcome = "running" | "waiting" | "ok" | "handled" | "failed" | "skipped";

export interface Tick {
  unit: string;
  time: string;
  key: string | null;
  attempt: number;
  state: Outcome;
  seconds: number | null;
  error: string | null;
}

export interface GridTick extends Tick {
  /** The units that it reached. Null if it shares a record, which does not name them. */
  units: Record<string, Outcome> | null;
}

/** Where a page of the grid begins. */
export interface Place {
  time: string;
  skip: number;
}

export interface GridPage {
  ticks: GridTick[];
  older: Place | null;
  /** The units that have ticks. */
  sources: string[];
}

export interface Attempt {
  by: "run" | "backfill" | "rerun";
  state: Outcome;
  started: string;
  seconds: number | null;
  replayed: boolean;
  stopped: boolean;
  shared_by: number;
  held_by: string[];
  units: Record<string, UnitStatus>;
  seconds_by_unit: Record<string, number>;
  errors: { unit: string; exception: string; error: string }[];
  log: { time: string; unit: string; level: string; message: string }[];
  log_lines_dropped: number;
}

export interface TickInFull extends Tick {
  fields: Fields;
  attempts: Attempt[];
}

export interface Backfill {
  from: string;
  to: string;
  running: boolean;
  finished: boolean;
  skip: string[];
  error: string | null;
  dead_letters: number;
  progress: [ended: number, total: number] | null;
}

export interface UnitStatus {
  state: "idle" | "working" | "waiting" | "listening";
  received: number;
  sent: Record<string, number>;
  queued: number;
  dead_letters: number;
  next: string | null;
  progress: [done: number, total: number] | null;
  facts: Fields;
}

export interface Line {
  id: number;
  kind: "output" | "info" | "warning" | "error";
  text: string;
}

export interface News {
  status?: RunStatus;
  /** The editor's runs of the other modes. */
  others?: RunStatus[];
  standing?: Standing | { unreadable: string };
  /** Forget the units and lines so far. */
  reset?: boolean;
  units?: Record<string, UnitStatus>;
  lines?: Line[];
}

/** An event, with each value as text. */
export type Fields = [name: string, value: string][];

export interface Sample {
  id: number;
  fields: Fields;
}

export interface Letter {
  /** Null if the run has no state to keep it in. */
  id: string | null;
  unit: string;
  time: string | null;
  error: string;
  exception: string;
  replayable: boolean;
  fields: Fields;
}

export class Refusal extends Error {
  constructor(
    message: string,
    readonly reason?: "changed" | "problems" | "resume" | "refused" | "confirm" | "apply",
    readonly problems: Problem[] = [],
  ) {
    super(message);
  }
}

const RESTARTED =
  "The editor was restarted, so this address no longer works. Export the flow to keep your " +
  'edits, and open the address that "flowkit ui" printed.';

export async function ask<T>(path: string, body?: object, method = "POST"): Promise<T> {
  const headers = { "Content-Type": "application/json" };
  const request = body && { method, headers, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, request).catch(() => {
    throw new Refusal("The editor's server does not answer. Export the flow to keep your edits.");
  });
  if (response.status === 403) throw new Refusal(RESTARTED);
  const answer = await response.json().catch(() => ({ message: response.statusText }));
  if (!response.ok) throw new Refusal(answer.message, answer.reason, answer.problems);
  return answer;
}

export const flowPath = (file: string) => `flows/${encodeURIComponent(file)}`;
