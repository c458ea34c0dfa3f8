/** The ticks that are chosen in the grid. */

import { create } from "zustand";
import type { Tick } from "../api";

interface Selection {
  /** Each as it was last on the screen. */
  chosen: Tick[];
  /** The one that is shown in full, and from which a range is chosen. */
  shown: Tick | null;
}

export const useSelection = create<Selection>(() => ({ chosen: [], shown: null }));

export const idOf = ({ unit, time, key }: Tick) => JSON.stringify([unit, time, key]);

export const clearSelection = () => useSelection.setState({ chosen: [], shown: null });

export const chooseOnly = (ticks: Tick[]) =>
  useSelection.setState({ chosen: ticks, shown: ticks.at(-1) ?? null });

/** A click chooses one tick, Ctrl adds or removes one, and Shift chooses all up to it. */
export function choose(
  tick: Tick,
  page: Tick[],
  keys: { shiftKey: boolean; ctrlKey: boolean; metaKey: boolean },
) {
  const { chosen, shown } = useSelection.getState();
  const from = shown ? page.map(idOf).indexOf(idOf(shown)) : -1;
  if (keys.shiftKey && from >= 0) {
    const to = page.indexOf(tick);
    useSelection.setState({ chosen: page.slice(Math.min(from, to), Math.max(from, to) + 1) });
  } else if (keys.ctrlKey || keys.metaKey) {
    const others = chosen.filter((each) => idOf(each) !== idOf(tick));
    chooseOnly(others.length < chosen.length ? others : [...chosen, tick]);
  } else chooseOnly([tick]);
}

/** A chosen tick's outcome and attempt follow the grid, so that a rerun is of what is seen. */
export function refreshSelection(page: Tick[]) {
  const fresh = new Map(page.map((tick) => [idOf(tick), tick]));
  const latest = (tick: Tick) => fresh.get(idOf(tick)) ?? tick;
  useSelection.setState(({ chosen, shown }) => ({
    chosen: chosen.map(latest),
    shown: shown && latest(shown),
  }));
}
