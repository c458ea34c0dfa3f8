import { useRef } from "react";
import { useCanvas } from "../canvas/useCanvas";
import { runOrApply, stop } from "../state/actions";
import { redo, undo } from "../state/document";
import { copy } from "../state/drawing";
import { save } from "../state/files";
import { show, useUi } from "../state/ui";
import { useListener } from "./useListener";

const around = ({ target }: Event, selector: string) =>
  target instanceof Element ? target.closest(selector) : null;
const isTyping = (event: Event) => around(event, "input, textarea") !== null;

/**
 * Whether the form, or a list of choices, was the last thing to be clicked or focused. The focus
 * alone cannot tell: it falls to the page's body when the button that had it goes away.
 */
function useIsInForm() {
  const form = useRef<Element>(null);
  function note(event: Event) {
    form.current = around(event, ".inspector, select");
  }
  useListener("pointerdown", note);
  useListener("focusin", note);
  return () => Boolean(form.current?.isConnected);
}

const isEditing = () => useUi.getState().view === "editor";

function chordOf({ ctrlKey, metaKey, shiftKey, altKey, key }: KeyboardEvent) {
  const control = ctrlKey || metaKey ? `ctrl+${shiftKey ? "shift+" : ""}` : "";
  return (altKey && control ? "alt+" : "") + control + key.toLowerCase();
}

export function useShortcuts() {
  const canvas = useCanvas();
  const isInForm = useIsInForm();

  const anywhere: Record<string, () => unknown> = {
    "ctrl+s": save,
    "ctrl+enter": runOrApply,
    "ctrl+.": stop,
    escape: canvas.closeForm,
  };
  const outsideFields: Record<string, () => unknown> = {
    "ctrl+z": undo,
    "ctrl+shift+z": redo,
    "ctrl+y": redo,
    "?": () => show({ dialog: { kind: "keys" } }),
    "/": () => document.getElementById("search")?.focus(),
  };
  const outsideForms: Record<string, () => unknown> = {
    "ctrl+a": canvas.selectAll,
    "ctrl+d": () => canvas.paste(copy(canvas.selected())),
    delete: canvas.eraseSelection,
    backspace: canvas.eraseSelection,
    l: canvas.tidy,
    f: canvas.fit,
  };

  useListener("keydown", (event) => {
    const keys =
      isTyping(event) || !isEditing()
        ? anywhere
        : { ...anywhere, ...outsideFields, ...(isInForm() ? {} : outsideForms) };
    const action = keys[chordOf(event)];
    if (!action || useUi.getState().dialog) return;
    event.preventDefault();
    action();
  });

  const isForCanvas = (event: Event) => isEditing() && !isTyping(event) && !useUi.getState().dialog;
  const toClipboard = (event: ClipboardEvent) => {
    const units = canvas.selected();
    if (!isForCanvas(event) || getSelection()?.toString() || units.length === 0) return;
    event.preventDefault();
    event.clipboardData?.setData("text/plain", copy(units));
    if (event.type === "cut") canvas.eraseSelection();
  };
  useListener("copy", toClipboard);
  useListener("cut", toClipboard);
  useListener("paste", (event) => {
    if (isForCanvas(event)) canvas.paste(event.clipboardData?.getData("text/plain") ?? "");
  });
}
