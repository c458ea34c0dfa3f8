/** How the open flow stands, as the server reports it: in its store, and in the editor's own runs. */

import { create } from "zustand";
import {
  flowPath,
  type Line,
  type News,
  type RunStatus,
  type Standing,
  type UnitStatus,
} from "../api";
import { readFlow } from "../flow/flow";
import { current, useDocument } from "./document";
import { notify, show } from "./ui";

const KEPT_LINES = 500;
const RECONNECT_MS = 1000;

/** The fields of `RunStatus` are those of the run that is shown. */
export interface Live extends RunStatus {
  connected: boolean;
  others: RunStatus[];
  standing: Standing | null;
  /** Why there is no `standing`. */
  unreadable: string | null;
  /** That of the running flow, to tell whether there is an edit to apply. */
  essence: string;
  /** Whether a request to run or apply awaits its answer. */
  asking: boolean;
  units: Record<string, UnitStatus>;
  /** The counts of one tick, which the canvas then shows in place of a run's. */
  traced: Record<string, UnitStatus> | null;
  lines: Line[];
}

const atRest: Live = {
  connected: true,
  phase: "idle",
  mode: "run",
  text: "",
  launch: 0,
  urgency: 0,
  before: null,
  failure: null,
  others: [],
  standing: null,
  unreadable: null,
  essence: "",
  asking: false,
  units: {},
  traced: null,
  lines: [],
};

export const useLive = create<Live>(() => atRest);

export const isActive = ({ phase }: Pick<Live, "phase">) =>
  ["starting", "running", "applying", "stopping"].includes(phase);

/** The store, if that is where the shown run is known from. It has the last word on a real run. */
export const storedRun = (live: Live) =>
  live.mode === "run" && !isActive(live) && (live.standing?.has_run || live.standing?.running)
    ? live.standing
    : null;

export const runsElsewhere = (live: Live) => Boolean(storedRun(live)?.running);

const own = <T>(record: Record<string, T>, name: string) =>
  Object.hasOwn(record, name) ? record[name] : undefined;

export const statusOf = (live: Live, unit: string) =>
  own(live.traced ?? storedRun(live)?.units ?? live.units, unit);

export const sentBy = (live: Live, unit: string, port: string) =>
  own(statusOf(live, unit)?.sent ?? {}, port) ?? 0;

/** Whether the shown run's dead letters are in the store. A dry run's are not. */
const keepsLetters = ({ mode, standing }: Live) => mode !== "dry" && standing?.has_store;

/** The dead letters of a unit, or of all the units in a part. */
export function lettersAt(live: Live, unit: string): number {
  if (!keepsLetters(live)) return own(live.units, unit)?.dead_letters ?? 0;
  return Object.entries(live.standing?.letters_by_unit ?? {})
    .filter(([name]) => name === unit || name.startsWith(`${unit}/`))
    .reduce((total, [, count]) => total + count, 0);
}

export function letterCount(live: Live): number {
  if (keepsLetters(live)) return live.standing?.dead_letters ?? 0;
  const onCanvas = Object.keys(live.units).filter((name) => !name.includes("/"));
  return onCanvas.reduce((total, name) => total + lettersAt(live, name), 0);
}

function hear({ status, others, standing, reset, units, lines = [] }: News) {
  const before = useLive.getState();
  const kept = reset ? atRest : before;
  useLive.setState({
    connected: true,
    others: others ?? before.others,
    units: units ? { ...kept.units, ...units } : kept.units,
    lines: lines.length ? [...kept.lines, ...lines].slice(-KEPT_LINES) : kept.lines,
    ...(status && { ...status, essence: readFlow(status.text).essence }),
    ...(standing &&
      ("unreadable" in standing
        ? { standing: null, ...standing }
        : { standing, unreadable: null })),
  });
  const failure = lines.findLast(({ kind }) => kind === "error");
  if (failure && !reset) {
    notify(failure.text, true);
    show({ tab: "output" });
  }
}

/** Follow a flow until the returned function is called. */
export function follow(file: string): () => void {
  let socket: WebSocket;
  let retry: number | undefined;
  // The text names the flow's state, and has its parts.
  const sendText = () => socket.readyState === WebSocket.OPEN && socket.send(current().flow.text);
  const connect = () => {
    const address = new URL(`api/${flowPath(file)}/live`, location.href);
    address.protocol = "ws:";
    socket = new WebSocket(address);
    socket.onopen = sendText;
    socket.onmessage = ({ data }) => hear(JSON.parse(data));
    socket.onclose = () => {
      useLive.setState({ connected: false });
      retry = setTimeout(connect, RECONNECT_MS);
    };
  };
  useLive.setState(atRest);
  connect();
  const unsubscribe = useDocument.subscribe(
    (now, before) => now.checked !== before.checked && sendText(),
  );
  return () => {
    unsubscribe();
    clearTimeout(retry);
    socket.onclose = socket.onmessage = null;
    socket.close();
    useLive.setState(atRest);
  };
}
