import {
  Braces,
  ChevronDown,
  Download,
  Keyboard,
  Moon,
  Network,
  Redo2,
  Save,
  Sun,
  Undo2,
  Upload,
  Variable,
} from "lucide-react";
import { useCanvas } from "../canvas/useCanvas";
import { capitalised } from "../format";
import { isEdited, redo, undo, useDocument } from "../state/document";
import { chooseImport, exportFile, save } from "../state/files";
import { show, toggleTheme, useUi } from "../state/ui";
import { Button } from "./Button";
import { RunControls } from "./RunControls";

export function Toolbar() {
  const file = useDocument((state) => state.file);
  const edited = useDocument(isEdited);
  const view = useUi((ui) => ui.view);
  return (
    <header className="toolbar">
      <Button
        look="quiet"
        className="home"
        label="All flows"
        onClick={() => show({ view: "flows" })}
      >
        <img src="icon.svg" alt="" width={24} height={24} />
        <span>Flows</span>
      </Button>
      <Button
        look="quiet"
        className="file"
        title="Open or start another flow"
        onClick={() => show({ dialog: { kind: "open" } })}
      >
        <span className="clip">{file}</span>
        {edited && <span className="dot" title="Not saved" />}
        <ChevronDown size={14} aria-hidden />
      </Button>
      <div className="views">
        {(["editor", "history"] as const).map((each) => (
          <button
            key={each}
            type="button"
            aria-pressed={view === each}
            onClick={() => show({ view: each })}
          >
            {capitalised(each)}
          </button>
        ))}
      </div>
      {view === "editor" && <EditingTools />}
      <RunControls />
      <hr />
      <ThemeButton />
      <Button icon={Keyboard} label="Keys" onClick={() => show({ dialog: { kind: "keys" } })} />
    </header>
  );
}

export function ThemeButton() {
  const dark = useUi((ui) => ui.theme === "dark");
  return <Button icon={dark ? Sun : Moon} label={dark ? "Light" : "Dark"} onClick={toggleTheme} />;
}

function EditingTools() {
  const canUndo = useDocument((state) => state.past.length > 0);
  const canRedo = useDocument((state) => state.future.length > 0);
  const showsJson = useUi((ui) => ui.showsJson);
  const showsFlow = useUi((ui) => ui.side === "flow");
  const canvas = useCanvas();
  return (
    <div className="tools">
      <Button icon={Save} onClick={save}>
        Save
      </Button>
      <Button icon={Upload} label="Import" onClick={chooseImport} />
      <Button icon={Download} label="Export" onClick={exportFile} />
      <hr />
      <Button icon={Undo2} label="Undo" disabled={!canUndo} onClick={undo} />
      <Button icon={Redo2} label="Redo" disabled={!canRedo} onClick={redo} />
      <Button icon={Network} label="Arrange" className="turned" onClick={canvas.tidy} />
      <hr />
      <Button
        icon={Variable}
        look="quiet"
        aria-pressed={showsFlow}
        onClick={() => show({ side: showsFlow ? null : "flow" })}
      >
        Variables
      </Button>
      <Button
        icon={Braces}
        look="quiet"
        aria-pressed={showsJson}
        onClick={() => show({ showsJson: !showsJson })}
      >
        JSON
      </Button>
    </div>
  );
}
