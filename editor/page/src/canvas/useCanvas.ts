import { getViewportForBounds, type Rect, useReactFlow } from "@xyflow/react";
import { flushSync } from "react-dom";
import { create } from "zustand";
import type { Point } from "../flow/flow";
import { boundsOf, freeSpot, UNIT_WIDTH } from "../flow/layout";
import { current } from "../state/document";
import { addUnit, erase, paste, tidy } from "../state/drawing";
import { show, useUi } from "../state/ui";

export const MIN_ZOOM = 0.05;

/** The units that the canvas is asked to select, once it shows them. */
export const useWantedSelection = create<string[]>(() => []);

function select(names: string[]) {
  if (names.length) useWantedSelection.setState(names, true);
}

const elementOf = (name: string) =>
  document.querySelector<HTMLElement>(`.react-flow__node[data-id="${CSS.escape(name)}"]`);

/** New units are drawn, and then measured, before they can be looked at. */
const onceDrawn = (action: () => unknown) => setTimeout(action, 60);

/** The actions that depend on what is selected or in view. */
export function useCanvas() {
  const view = useReactFlow();
  const ids = (elements: { id: string; selected?: boolean }[]) =>
    elements.filter((each) => each.selected).map((each) => each.id);
  const selected = () => ids(view.getNodes());
  const frame = () => document.querySelector(".react-flow")?.getBoundingClientRect() as DOMRect;

  /** By the diagram and not by what is drawn, which leaves out units beyond the view. */
  function boundsAround(names: string[]) {
    const { ports, points } = current().diagram;
    const wanted = new Set(names);
    const own = new Map([...points].filter(([name]) => wanted.has(name)));
    return own.size ? boundsOf(ports, own) : undefined;
  }

  function zoomTo(bounds: Rect) {
    const { width, height } = frame();
    view.setViewport(
      getViewportForBounds(bounds, width, height, MIN_ZOOM, 1, width < 600 ? "16px" : "56px"),
    );
  }

  function fit() {
    const bounds = boundsAround([...current().flow.units.keys()]);
    if (bounds) zoomTo(bounds);
    else view.setViewport({ x: 0, y: 0, zoom: 1 });
  }

  /** Pans as little as it can, and zooms out only if the units are too many for that. */
  function bringIntoView(names: string[]) {
    const bounds = boundsAround(names);
    if (!bounds) return;
    const { x, y, zoom } = view.getViewport();
    const { left, right, top, bottom } = frame();
    const start = view.flowToScreenPosition(bounds);
    const [width, height] = [bounds.width * zoom, bounds.height * zoom];
    if (width > right - left - 40 || height > bottom - top - 60) return zoomTo(bounds);
    const shift = (under: number, over: number) => Math.max(under, 0) - Math.max(over, 0);
    view.setViewport({
      x: x + shift(left + 20 - start.x, start.x + width - right + 20),
      y: y + shift(top + 20 - start.y, start.y + height - bottom + 40),
      zoom,
    });
  }

  const reveal = (unit: string) => onceDrawn(() => bringIntoView([unit]));

  /** Select new units, and show them with the focus on the first. */
  function present(names: string[]) {
    const [first] = names;
    if (!first) return;
    select(names);
    onceDrawn(() => {
      bringIntoView(names);
      onceDrawn(() => elementOf(first)?.focus({ preventScroll: true }));
    });
  }

  function leftOfView() {
    const { left, top, height } = frame();
    return view.screenToFlowPosition({ x: left + 60, y: top + height / 3 });
  }

  function isInView(point: Point) {
    const { x, y } = view.flowToScreenPosition(point);
    const { left, right, top, bottom } = frame();
    return left <= x && x <= right && top <= y && y <= bottom;
  }

  /** Without a point, the unit goes beside the selected one, or else at the left of the view. */
  function add(type: string, at?: Point) {
    const { points } = current().diagram;
    if (at) {
      const { x, y } = view.screenToFlowPosition(at);
      return select([addUnit(type, { x: x - UNIT_WIDTH / 2, y: y - 20 })]);
    }
    const wanted = points.get(selected()[0] ?? "") ?? leftOfView();
    present([addUnit(type, freeSpot(wanted, [...points.values()]))]);
  }

  return {
    add,
    fit,
    reveal,
    selected,
    paste: (text: string) =>
      present(paste(text, (corner) => (isInView(corner) ? corner : leftOfView()))),
    selectAll: () => select([...current().flow.units.keys()]),
    eraseSelection: () => erase(selected(), ids(view.getEdges())),
    tidy() {
      tidy();
      fit();
    },
    openForm(unit: string) {
      flushSync(() => show({ side: { unit }, view: "editor" }));
      document.querySelector<HTMLElement>(".inspector > .scroll")?.focus();
      select([unit]);
      reveal(unit);
    },
    closeForm() {
      const { side } = useUi.getState();
      show({ side: null });
      if (side && side !== "flow") elementOf(side.unit)?.focus({ preventScroll: true });
    },
  };
}
