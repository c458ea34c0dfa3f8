import { useUi } from "../state/ui";
import {
  ChangedDialog,
  ImportedDialog,
  OpenDialog,
  SaveAsDialog,
  UnsavedDialog,
} from "./FileDialogs";
import { KeysDialog } from "./KeysDialog";
import { BackfillDialog, DiscardDialog, RefusedDialog, RerunDialog } from "./RunDialogs";

export function Dialogs() {
  const dialog = useUi((ui) => ui.dialog);
  switch (dialog?.kind) {
    case "open":
      return <OpenDialog />;
    case "saveAs":
      return <SaveAsDialog />;
    case "changed":
      return <ChangedDialog />;
    case "unsaved":
      return <UnsavedDialog proceed={dialog.proceed} />;
    case "imported":
      return <ImportedDialog notes={dialog.notes} />;
    case "backfill":
      return <BackfillDialog />;
    case "refused":
      return <RefusedDialog {...dialog} />;
    case "rerun":
      return <RerunDialog ticks={dialog.ticks} />;
    case "discard":
      return <DiscardDialog {...dialog} />;
    case "keys":
      return <KeysDialog />;
    default:
      return null;
  }
}
