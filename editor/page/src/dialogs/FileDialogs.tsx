import { FileJson } from "lucide-react";
import { useEffect, useState } from "react";
import { ask } from "../api";
import { Button } from "../shell/Button";
import { current } from "../state/document";
import { create, type Folder, leave, open, save, saveAs } from "../state/files";
import { closeDialog, complain, show } from "../state/ui";
import { Modal } from "./Modal";

function useFolder() {
  const [folder, setFolder] = useState<Folder>();
  useEffect(() => void ask<Folder>("flows").then(setFolder, complain), []);
  return folder;
}

const fileIn = (fields: FormData) =>
  String(fields.get("file"))
    .trim()
    .replace(/(?<!\.jsonc?)$/i, ".json");

function FileName({ label, suggestion }: { label: string; suggestion: string }) {
  return (
    <label className="field">
      {label}
      <input name="file" className="code" required defaultValue={suggestion} autoComplete="off" />
    </label>
  );
}

const askWhereToSave = () => show({ dialog: { kind: "saveAs" } });

export function OpenDialog() {
  const folder = useFolder();
  if (!folder) return null;
  return (
    <Modal
      title="Flows"
      onSubmit={(fields) => create(fileIn(fields))}
      actions={
        <>
          <Button onClick={askWhereToSave}>Save a copy…</Button>
          <Button type="submit" look="primary">
            New flow
          </Button>
        </>
      }
    >
      <p className="hint">
        {folder.files.length ? "In" : "There are none yet in"} <code>{folder.path}</code>
      </p>
      <div className="files scroll">
        {folder.files.map((file) => (
          <Button
            key={file}
            icon={FileJson}
            look="quiet"
            aria-pressed={file === current().file}
            onClick={() => leave(() => open(file))}
          >
            {file}
          </Button>
        ))}
      </div>
      <FileName label="Name of a new flow" suggestion={folder.unused} />
    </Modal>
  );
}

export function SaveAsDialog() {
  const folder = useFolder();
  if (!folder) return null;
  return (
    <Modal
      title="Save a copy"
      onSubmit={(fields) => saveAs(fileIn(fields))}
      actions={
        <Button type="submit" look="primary">
          Save
        </Button>
      }
    >
      <FileName label="File name" suggestion={folder.unused} />
    </Modal>
  );
}

export function ChangedDialog() {
  const { file, trail } = current();
  return (
    <Modal
      title={`${file} changed on disk`}
      actions={
        <>
          <Button look="danger" onClick={() => open(file, trail).catch(complain)}>
            Reload and drop my edits
          </Button>
          <Button look="primary" onClick={askWhereToSave}>
            Save a copy…
          </Button>
        </>
      }
    >
      <p>Something else wrote to it after it was opened here, so it was not overwritten.</p>
    </Modal>
  );
}

export function UnsavedDialog({ proceed }: { proceed: () => void }) {
  function goOn() {
    closeDialog();
    proceed();
  }
  return (
    <Modal
      title={`Save ${current().file} first?`}
      actions={
        <>
          <Button look="danger" onClick={goOn}>
            Drop my edits
          </Button>
          <Button look="primary" onClick={async () => (await save()) && goOn()}>
            Save
          </Button>
        </>
      }
    >
      <p>It has edits that are not on disk.</p>
    </Modal>
  );
}

export function ImportedDialog({ notes }: { notes: string[] }) {
  return (
    <Modal title="Imported, with notes" closeLabel="Close">
      <ul className="notes scroll">
        {[...new Set(notes)].map((note) => (
          <li key={note}>{note}</li>
        ))}
      </ul>
    </Modal>
  );
}
