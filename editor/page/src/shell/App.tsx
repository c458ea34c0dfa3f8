import { type DragEvent, useEffect } from "react";
import { Canvas } from "../canvas/Canvas";
import { Dialogs } from "../dialogs/Dialogs";
import { Inspector } from "../form/Inspector";
import { History } from "../history/History";
import { TickPanel } from "../history/TickPanel";
import { Overview } from "../overview/Overview";
import { Drawer } from "../panels/Drawer";
import { check, current, isEdited, useDocument } from "../state/document";
import { catchUpWithDisk, importFile } from "../state/files";
import { follow } from "../state/live";
import { complain, useUi } from "../state/ui";
import { JsonView } from "./JsonView";
import { Notice } from "./Notice";
import { Palette } from "./Palette";
import { Toast } from "./Toast";
import { Toolbar } from "./Toolbar";
import { useAddress } from "./useAddress";
import { useListener } from "./useListener";
import { useShortcuts } from "./useShortcuts";

const CHECK_AFTER_MS = 200;

function acceptFile(event: DragEvent) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  const [file] = event.dataTransfer.files;
  if (event.type === "drop" && file) importFile(file);
}

export function App() {
  const view = useUi((ui) => ui.view);
  useUpkeep();
  useAddress();
  return (
    <div
      className={`app view-${view}`}
      role="application"
      onDragOver={acceptFile}
      onDrop={acceptFile}
    >
      {view === "flows" ? <Overview /> : <Workspace editing={view === "editor"} />}
      <Dialogs />
    </div>
  );
}

/** The open flow: on the canvas to be edited, or below its history. */
function Workspace({ editing }: { editing: boolean }) {
  const file = useDocument((state) => state.file);
  const showsJson = useUi((ui) => ui.showsJson);
  const readable = useDocument(({ flow }) => flow.tree !== undefined);
  useShortcuts();
  useEffect(() => follow(file), [file]);
  return (
    <>
      <Toolbar />
      {editing && <Palette />}
      <main>
        <Notice />
        {!editing && <History key={file} />}
        <div className="stage">
          <Canvas />
          {editing && (showsJson || !readable) && <JsonView />}
          <Toast />
        </div>
        <Drawer />
      </main>
      {editing ? readable && <Inspector /> : <TickPanel />}
    </>
  );
}

/** Keeps the checks, the tab's title and the theme in step with the open flow. */
function useUpkeep() {
  const file = useDocument((state) => state.file);
  const edited = useDocument(isEdited);
  const overview = useUi((ui) => ui.view === "flows");
  const theme = useUi((ui) => ui.theme);

  useEffect(() => {
    let timer: number | undefined;
    return useDocument.subscribe((now, before) => {
      if (now.flow.essence === before.flow.essence) return;
      clearTimeout(timer);
      timer = setTimeout(() => check().catch(complain), CHECK_AFTER_MS);
    });
  }, []);
  useEffect(() => {
    document.title = `${edited ? "• " : ""}${overview ? "Flows" : file} – flowkit`;
  }, [file, edited, overview]);
  useEffect(() => {
    document.documentElement.style.colorScheme = theme;
  }, [theme]);
  useListener("focus", () => catchUpWithDisk().catch(complain));
  useListener("beforeunload", (event) => isEdited(current()) && event.preventDefault());
}
