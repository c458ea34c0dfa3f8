/** What the page does to the open flow's runs. Each request names what was on the screen. */

import { type Mode, Refusal, type RunRequest, type RunStatus } from "../api";
import { askAboutFlow, check, edit } from "./document";
import { isActive, runsElsewhere, useLive } from "./live";
import { complain, notify, show, type WayOut } from "./ui";

/** Ask about the state that the page shows, even if the flow's `name` has just been edited. */
export const askAboutState = <T>(action: string, more: object = {}) =>
  askAboutFlow<T>(action, { flow: useLive.getState().standing?.flow, ...more });

/** Leads to where a refusal can be dealt with. Says whether that leaves nothing more to tell. */
export function offerWayOut(error: Error, retry: (how: WayOut) => unknown): boolean {
  if (!(error instanceof Refusal)) return false;
  if (error.reason === "problems") {
    show({ tab: "problems" });
    check().catch(complain);
    return false;
  }
  // What differs may be a module, which the flow's text does not show.
  if (error.reason === "apply") useLive.setState({ essence: "" });
  if (error.reason) show({ dialog: { kind: "refused", refusal: error, retry } });
  return Boolean(error.reason);
}

export const explain = (error: Error, retry: (how: WayOut) => unknown) =>
  offerWayOut(error, retry) || complain(error);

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

export function run(wish: RunRequest) {
  const live = useLive.getState();
  if (live.asking) return;
  const applying = [live, ...live.others].some((each) => each.mode === wish.mode && isActive(each));
  launch(wish).then(
    () => applying && notify("Applied the edit."),
    (error: Error) => {
      if (offerWayOut(error, (how) => run({ ...wish, ...how }))) return;
      const goesOn = applying && useLive.getState().phase === "running";
      notify(error.message + (goesOn ? " The running flow goes on as it was." : ""), true);
    },
  );
}

export function runOrApply() {
  const live = useLive.getState();
  if (runsElsewhere(live)) notify("Another process is running this flow.", true);
  else run({ mode: live.mode === "dry" && isActive(live) ? "dry" : "run" });
}

/** Put the text from before the last edit on the screen, where that can be undone, and run it. */
export function goBack(text: string) {
  edit(() => text);
  run({ mode: useLive.getState().mode, resume: true });
}

/** Urgency 1 lets calls end, 2 gives them up, and 3 kills the process. */
export const stopRun = ({ mode, launch }: RunStatus, urgency = 1) =>
  askAboutFlow("stop", { mode, launch, urgency }).catch(complain);

export const stop = () => stopRun(useLive.getState());

export function giveUpCalls() {
  const { mode, launch } = useLive.getState();
  return askAboutFlow("hurry", { mode, launch }).catch(complain);
}

export const showRun = (mode: Mode) => askAboutFlow("turn", { mode }).catch(complain);

/** While a dry run is shown, even one that has ended, a Tick fires in a dry run. */
export const press = (unit: string) =>
  askAboutState("press", { unit, mode: useLive.getState().mode }).catch((error: Error) =>
    explain(error, (how) => run({ mode: "run", press: unit, ...how })),
  );
