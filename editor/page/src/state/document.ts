/** The open flow: its text, its history, and what the server found in it. */

import { create } from "zustand";
import { ask, type Checked, flowPath, type Stored, type UnitType } from "../api";
import { type Diagram, draw } from "../flow/diagram";
import { type Flow, type Point, readFlow } from "../flow/flow";
import { find, members, type Node, stringsIn } from "../flow/json";
import {
  inputOf,
  outputOf,
  type Ports,
  type PortsOf,
  readEndpoint,
  spellEndpoint,
} from "../flow/links";

const UNDO_STEPS = 200;
const TYPING_PAUSE_MS = 1000;

/** A text to go back to, and where its units were drawn, which the text need not say. */
interface Step {
  text: string;
  points: Map<string, Point>;
}

interface Document {
  catalog: UnitType[];
  file: string;
  /** While a part is open: the files of the flows that lead to it, outermost first. */
  trail: string[];
  saved: Stored;
  flow: Flow;
  diagram: Diagram;
  past: Step[];
  future: Step[];
  checked: Checked;
  /** Goes up each time a flow is opened. */
  opened: number;
}

const nothing = readFlow("");

export const useDocument = create<Document>(() => ({
  catalog: [],
  file: "",
  trail: [],
  saved: { text: "", version: null },
  flow: nothing,
  diagram: draw(nothing, () => undefined, new Map()),
  past: [],
  future: [],
  checked: { problems: [], ports: {}, types: [] },
  opened: 0,
}));

export const current = useDocument.getState;
export const isEdited = ({ flow, saved }: Document) => flow.text !== saved.text;

export const typeNamed = ({ catalog, checked }: Document, name: string | undefined) =>
  catalog.find(({ type }) => type === name) ?? checked.types.find(({ type }) => type === name);

/** The ports that the last check found, or until it answers those of the unit's type. */
export const portsIn =
  (state: Document): PortsOf =>
  (name) => {
    const type = state.flow.units.get(name)?.type;
    const found = state.checked.ports[name];
    return found && found.type === type ? found : typeNamed(state, type);
  };

/** How the flow's own keys name a port, "Unit.port": in `on_error`, or as a port of this part. */
export function badgeOf(state: Document, side: keyof Ports, port: string) {
  const resolve = side === "inputs" ? inputOf : outputOf;
  const names = (node: Node | undefined) =>
    stringsIn(node).some(
      ({ value }) => spellEndpoint(resolve(readEndpoint(value), portsIn(state))) === port,
    );
  if (side === "inputs" && names(find(state.flow.tree, ["on_error"]))) {
    return { label: "on_error", tone: "bad", title: "Gets a copy of each dead letter" };
  }
  const [own] = members(find(state.flow.tree, [side])).find(([, node]) => names(node)) ?? [];
  if (own) return { label: `part ${own}`, tone: "own", title: `This is the part's "${own}"` };
}

function update(changes: Partial<Document>, before = current().diagram.points) {
  const state = { ...current(), ...changes };
  useDocument.setState({ ...changes, diagram: draw(state.flow, portsIn(state), before) });
}

let lastEdit = { field: "", at: 0 };

const stepOf = ({ flow, diagram }: Document): Step => ({ text: flow.text, points: diagram.points });

/** Change the text. Keystrokes in one `field` undo together. `points` are for units without a place. */
export function edit(change: (text: string) => string, field = "", points?: Map<string, Point>) {
  const { flow, past } = current();
  const text = change(flow.text);
  if (text === flow.text) return;
  const goesOn = field && field === lastEdit.field && Date.now() - lastEdit.at < TYPING_PAUSE_MS;
  lastEdit = { field, at: Date.now() };
  const steps = goesOn ? past : [...past, stepOf(current())].slice(-UNDO_STEPS);
  update({ flow: readFlow(text), past: steps, future: [] }, points);
}

function travel(from: "past" | "future", to: "past" | "future") {
  const state = current();
  const step = state[from].at(-1);
  if (!step) return;
  lastEdit = { field: "", at: 0 };
  const history = { [from]: state[from].slice(0, -1), [to]: [...state[to], stepOf(state)] };
  update({ flow: readFlow(step.text), ...history }, step.points);
}

export const undo = () => travel("past", "future");
export const redo = () => travel("future", "past");

const checkOf = (file: string, text: string) => ask<Checked>(`${flowPath(file)}/check`, { text });

export async function load(file: string, saved: Stored, trail: string[], text = saved.text) {
  const checked = await checkOf(file, text);
  const opened = current().opened + 1;
  const flow = readFlow(text);
  update({ file, trail, saved, flow, past: [], future: [], checked, opened }, new Map());
}

export async function check() {
  const { file, flow } = current();
  const checked = await checkOf(file, flow.text);
  if (current().file === file && current().flow.essence === flow.essence) update({ checked });
}

/** Ask the server something about the flow as it is on the screen. */
export const askAboutFlow = <T>(action: string, more: object = {}) =>
  ask<T>(`${flowPath(current().file)}/${action}`, { text: current().flow.text, ...more });
