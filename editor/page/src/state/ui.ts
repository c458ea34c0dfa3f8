/** What is open on the screen. */

import { create } from "zustand";
import type { Refusal, RunRequest, Tick } from "../api";

export type Tab = "problems" | "events" | "letters" | "backfills" | "output";
export type View = "flows" | "editor" | "history";
/** `openedAs` is the name that a unit had when its form was opened, if it has been renamed. */
export type Side = { unit: string; openedAs?: string } | "flow" | null;
/** What a request can add to get past a refusal. */
export type WayOut = Pick<RunRequest, "fresh" | "resume" | "force" | "confirmed">;
export type Dialog =
  | { kind: "open" | "saveAs" | "changed" | "backfill" | "keys" }
  | { kind: "unsaved"; proceed: () => void }
  | { kind: "refused"; refusal: Refusal; retry: (how: WayOut) => unknown }
  | { kind: "rerun"; ticks: Tick[] }
  | { kind: "discard"; count: number; proceed: () => Promise<unknown> }
  | { kind: "imported"; notes: string[] };
type Theme = "light" | "dark";

interface Ui {
  view: View;
  side: Side;
  tab: Tab | null;
  dialog: Dialog | null;
  /** The output whose events are shown, as "Unit.port". */
  watched: string | null;
  showsJson: boolean;
  /** Whether the canvas is zoomed out too far for details, which are then not drawn or updated. */
  far: boolean;
  theme: Theme;
  toast: { message: string; bad: boolean } | null;
}

const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";

export const useUi = create<Ui>(() => ({
  view: "editor",
  side: null,
  tab: null,
  dialog: null,
  watched: null,
  showsJson: false,
  far: false,
  theme: (localStorage.getItem("theme") as Theme | null) ?? systemTheme,
  toast: null,
}));

export const show = useUi.setState;
export const closeDialog = () => show({ dialog: null });
export const notify = (message: string, bad = false) => show({ toast: { message, bad } });
export const complain = (error: Error) => notify(error.message, true);
export const watch = (port: string) => show({ watched: port, tab: "events" });

export function toggleTheme() {
  const theme = useUi.getState().theme === "dark" ? "light" : "dark";
  localStorage.setItem("theme", theme);
  show({ theme });
}

export const viewInAddress = () =>
  (["flows", "editor", "history"] as const).find((view) => location.search === `?${view}`);
