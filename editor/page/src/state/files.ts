/** Opening, saving, importing and exporting. */

import { ask, flowPath, Refusal, type Stored, type UnitType } from "../api";
import { partFile } from "../flow/flow";
import { check, current, isEdited, load, useDocument } from "./document";
import { complain, notify, show, type View, viewInAddress } from "./ui";

const LARGEST_IMPORT = 16 * 2 ** 20;
const NOT_ON_DISK: Stored = { text: "", version: null };

export interface Folder {
  path: string;
  files: string[];
  /** A file name that is free. */
  unused: string;
}

export async function begin() {
  const { file, view, catalog } = await ask<{ file: string; view: View; catalog: UnitType[] }>(
    "start",
  );
  show({ view: viewInAddress() ?? (location.hash ? "editor" : view) });
  useDocument.setState({ catalog });
  const remembered = decodeURIComponent(location.hash.slice(1));
  await open(remembered || file).catch(() => open(file));
}

async function display(file: string, stored: Stored, trail: string[]) {
  show({ side: null, dialog: null, watched: null });
  await load(file, stored, trail);
}

export const open = async (file: string, trail: string[] = []) =>
  display(file, await ask<Stored>(flowPath(file)), trail);

/** Start a flow under a name that no file has. */
export async function create(file: string) {
  const stored = await ask<Stored>(flowPath(file));
  if (stored.version) throw new Refusal(`${file} exists. Open it above, or choose another name.`);
  leave(() => display(file, stored, []).then(() => show({ view: "editor" })));
}

export function openPart(type: string) {
  const part = partFile(current().file, type);
  if (!part) return notify(`${type} is outside this folder. Open it with "flowkit ui".`, true);
  leave(() => open(part, [...current().trail, current().file]));
}

/** Return from a part to one of the flows that lead to it. */
export function backTo(depth: number) {
  const { trail } = current();
  leave(() => open(trail[depth] as string, trail.slice(0, depth)));
}

/** Do something that drops the open flow, asking first if it has unsaved edits. */
export function leave(action: () => Promise<void>) {
  const proceed = () => void action().catch(complain);
  if (isEdited(current())) show({ dialog: { kind: "unsaved", proceed } });
  else proceed();
}

async function write(file: string) {
  const { flow, opened } = current();
  const version = file === current().file ? current().saved.version : null;
  const saved = await ask<Stored>(flowPath(file), { text: flow.text, version }, "PUT");
  if (current().opened === opened) useDocument.setState({ file, saved });
  notify(`Saved ${file}.`);
}

let lastSave = Promise.resolve();

/** Saves go one at a time, since each needs the version that the one before it wrote. */
export function saveAs(file: string) {
  const next = () => write(file);
  lastSave = lastSave.then(next, next);
  return lastSave;
}

/** Resolves to whether the flow was saved. */
export async function save(): Promise<boolean> {
  const refusedName = document.querySelector<HTMLElement>('.inspector [aria-invalid="true"]');
  try {
    refusedName?.focus();
    if (refusedName) throw new Refusal("Not saved. Mend the name first, or close its form.");
    await saveAs(current().file);
    return true;
  } catch (error) {
    if (error instanceof Refusal && error.reason === "changed") {
      show({ dialog: { kind: "changed" } });
    } else complain(error as Error);
    return false;
  }
}

/** Take in what other programs did meanwhile: to the file, and to the modules that it names. */
export async function catchUpWithDisk() {
  const { file, saved, trail } = current();
  const stored = await ask<Stored>(flowPath(file));
  const changed = current().saved === saved && stored.version !== saved.version;
  if (changed && !stored.version) {
    useDocument.setState({ saved: NOT_ON_DISK });
    notify(`${file} is no longer on disk. Save writes it again.`, true);
  } else if (changed && !isEdited(current())) {
    await load(file, stored, trail);
    notify(`Reloaded ${file}, which changed on disk.`);
  } else await check();
}

/** The server gets the file's own bytes, since only it can say whether their encoding will do. */
async function base64Of(file: File): Promise<string> {
  const bytes = new Uint8Array(await file.arrayBuffer());
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

export function importFile(dropped: File) {
  if (dropped.size > LARGEST_IMPORT) return notify(`${dropped.name} is over 16 MiB.`, true);
  leave(async () => {
    const { file, text, notes } = await ask<{ file: string; text: string; notes: string[] }>(
      "import",
      { name: dropped.name, data: await base64Of(dropped) },
    );
    show({
      view: "editor",
      side: null,
      watched: null,
      dialog: notes.length ? { kind: "imported", notes } : null,
    });
    await load(file, NOT_ON_DISK, [], text);
    notify(`Imported ${dropped.name}. Saving will write ${file}.`);
  });
}

export function chooseImport() {
  const input = Object.assign(document.createElement("input"), { type: "file" });
  input.onchange = () => input.files?.[0] && importFile(input.files[0]);
  input.click();
}

export function exportFile() {
  const { file, flow } = current();
  const href = URL.createObjectURL(new Blob([flow.text], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: file }).click();
  URL.revokeObjectURL(href);
}
