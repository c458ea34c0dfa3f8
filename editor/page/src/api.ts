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

export type Mode = "run" | "dry" | "backfill" | "replay";

export interface RunRequest {
  mode: Mode;
  fresh?: boolean;
  resume?: boolean;
  press?: string;
  start?: string;
  end?: string;
  skip?: string[];
}

export interface RunStatus {
  phase: "idle" | "starting" | "running" | "stopping" | "finished" | "stopped" | "failed";
  mode: Mode;
  /** The flow that is running. */
  text: string;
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
  /** The backfill while the live run is shown, and the other way round. */
  other?: RunStatus;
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
    readonly reason?: "changed" | "problems" | "resume",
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
