/** Opening, saving, importing and exporting. */

import { ask, flowPath, Refusal, type Stored, type UnitType } from "../api";
import { check, current, isEdited, load, useDocument } from "./document";
import { complain, notify, show } from "./ui";

const LARGEST_IMPORT = 16 * 2 ** 20;

export interface Folder {
  path: string;
  files: string[];
  running: string[];
  /** A file name that is free. */
  unused: string;
}

export async function begin() {
  const { file, catalog } = await ask<{ file: string; catalog: UnitType[] }>("start");
  useDocument.setState({ catalog });
  const remembered = decodeURIComponent(location.hash.slice(1));
  await open(remembered || file).catch(() => open(file));
}

export async function open(file: string) {
  const stored = await ask<Stored>(flowPath(file));
  show({ side: null, dialog: null, watched: null });
  await load(file, stored);
}

/** Do something that drops the open flow, asking first if it has unsaved edits. */
export function leave(action: () => Promise<void>) {
  const proceed = () => void action().catch(complain);
  if (isEdited(current())) show({ dialog: { kind: "unsaved", proceed } });
  else proceed();
}

export async function saveAs(file: string) {
  const { text } = current().flow;
  const version = file === current().file ? current().saved.version : null;
  const saved = await ask<Stored>(flowPath(file), { text, version }, "PUT");
  useDocument.setState({ file, saved });
  notify(`Saved ${file}.`);
}

/** Resolves to whether the flow was saved. */
export const save = () =>
  saveAs(current().file).then(
    () => true,
    (error) => {
      if (error instanceof Refusal && error.reason === "changed") {
        show({ dialog: { kind: "changed" } });
      } else complain(error);
      return false;
    },
  );

/** Take in what other programs did meanwhile: to the file, and to the modules that it names. */
export async function catchUpWithDisk() {
  const { file, saved } = current();
  const stored = await ask<Stored>(flowPath(file));
  const untouched = current().saved === saved && !isEdited(current());
  if (untouched && stored.version && stored.version !== saved.version) {
    await load(file, stored);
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
    show({ side: null, watched: null, dialog: notes.length ? { kind: "imported", notes } : null });
    await load(file, { text: "", version: null }, text);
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
