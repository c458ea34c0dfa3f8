/** The run of the open flow, as the server reports it. */

import { create } from "zustand";
import {
  flowPath,
  type Line,
  type News,
  Refusal,
  type RunRequest,
  type RunStatus,
  type UnitStatus,
} from "../api";
import { readFlow } from "../flow/flow";
import { askAboutFlow, check } from "./document";
import { complain, notify, show } from "./ui";

const KEPT_LINES = 500;
const RECONNECT_MS = 1000;

interface Live extends Omit<RunStatus, "text"> {
  connected: boolean;
  other: Omit<RunStatus, "text">;
  /** That of the running flow, to tell whether there is an edit to apply. */
  essence: string;
  /** Whether a request to run or apply awaits its answer. */
  asking: boolean;
  units: Record<string, UnitStatus>;
  lines: Line[];
}

const atRest: Live = {
  connected: true,
  phase: "idle",
  mode: "run",
  other: { phase: "idle", mode: "backfill" },
  essence: "",
  asking: false,
  units: {},
  lines: [],
};

export const useLive = create<Live>(() => atRest);

export const isActive = ({ phase }: Pick<Live, "phase">) =>
  ["starting", "running", "stopping"].includes(phase);

/** The run under way that is no backfill, whether or not it is the one shown. */
function liveRun() {
  const shown = useLive.getState();
  return [shown, shown.other].find((each) => each.mode !== "backfill" && isActive(each));
}

export const statusOf = ({ units }: Live, unit: string) =>
  Object.hasOwn(units, unit) ? units[unit] : undefined;

export const sentBy = (live: Live, unit: string, port: string) =>
  statusOf(live, unit)?.sent[port] ?? 0;

function hear({ status, other, reset, units, lines = [] }: News) {
  const before = useLive.getState();
  const kept = reset ? atRest : before;
  useLive.setState({
    connected: true,
    other: other ?? before.other,
    units: units ? { ...kept.units, ...units } : kept.units,
    lines: lines.length ? [...kept.lines, ...lines].slice(-KEPT_LINES) : kept.lines,
    ...(status && {
      phase: status.phase,
      mode: status.mode,
      essence: readFlow(status.text).essence,
    }),
  });
  const failure = lines.findLast(({ kind }) => kind === "error");
  if (failure && !reset) {
    notify(failure.text, true);
    show({ tab: "output" });
  }
}

/** Follow a flow's runs until the returned function is called. */
export function follow(file: string): () => void {
  let socket: WebSocket;
  let retry: number | undefined;
  const connect = () => {
    const address = new URL(`api/${flowPath(file)}/live`, location.href);
    address.protocol = "ws:";
    socket = new WebSocket(address);
    socket.onmessage = ({ data }) => hear(JSON.parse(data));
    socket.onclose = () => {
      useLive.setState({ connected: false });
      retry = setTimeout(connect, RECONNECT_MS);
    };
  };
  useLive.setState(atRest);
  connect();
  return () => {
    clearTimeout(retry);
    socket.onclose = socket.onmessage = null;
    socket.close();
  };
}

/** Start the flow on the screen, in place of the running one if there is one. */
export async function launch(wish: RunRequest) {
  useLive.setState({ asking: true });
  show({ toast: null });
  try {
    await askAboutFlow("run", wish);
    if (wish.mode === "dry") show({ tab: "output" });
  } finally {
    useLive.setState({ asking: false });
  }
}

/** Leads to where a refusal can be dealt with. Says whether that leaves nothing more to tell. */
export function offerWayOut(wish: RunRequest, error: Error): boolean {
  if (!(error instanceof Refusal)) return false;
  if (error.reason === "resume") {
    show({ dialog: { kind: "resume", wish, problems: error.problems } });
  } else if (error.reason === "problems") {
    show({ tab: "problems" });
    check().catch(complain);
  }
  return error.reason === "resume";
}

export function run(wish: RunRequest) {
  if (useLive.getState().asking) return;
  const applying = wish.mode !== "backfill" && liveRun();
  launch(wish).then(
    () => applying && notify("Applied the edit."),
    (error: Error) => {
      if (offerWayOut(wish, error)) return;
      notify(error.message + (applying ? " The running flow goes on as it was." : ""), true);
    },
  );
}

export const runOrApply = () => run({ mode: liveRun()?.mode ?? "run" });

export const stop = () => askAboutFlow("stop").catch(complain);

export const showOtherRun = () => askAboutFlow("turn").catch(complain);

export function press(unit: string) {
  if (liveRun()) askAboutFlow("press", { unit }).catch(complain);
  else run({ mode: "run", press: unit });
}
