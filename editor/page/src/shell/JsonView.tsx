import { useRef } from "react";
import { flushSync } from "react-dom";
import { edit, useDocument } from "../state/document";
import { show } from "../state/ui";

/** Open the JSON with one line selected, in the middle of the view. */
export function showLine(line: number) {
  flushSync(() => show({ showsJson: true, side: null }));
  const box = document.getElementById("json") as HTMLTextAreaElement;
  const lines = box.value.split("\n").slice(0, line);
  const end = lines.join("\n").length;
  box.focus();
  box.setSelectionRange(end - (lines.at(-1)?.trimStart().length ?? 0), end);
  const lineHeight = Number.parseFloat(getComputedStyle(box).lineHeight);
  box.scrollTo(0, line * lineHeight - box.clientHeight / 2);
}

/** The file itself, for what no form covers, and for text that is not yet valid JSON. */
export function JsonView() {
  const text = useDocument(({ flow }) => flow.text);
  const numbers = useRef<HTMLPreElement>(null);
  // A textarea holds only "\n".
  const withOwnLineEnds = (typed: string) =>
    text.includes("\r\n") ? typed.replaceAll("\n", "\r\n") : typed;
  return (
    <div className="json-view">
      <pre ref={numbers} aria-hidden>
        {text.split("\n").map((_, index) => `${index + 1}\n`)}
      </pre>
      <textarea
        id="json"
        aria-label="Flow JSON"
        spellCheck={false}
        value={text.replaceAll("\r\n", "\n")}
        onFocus={() => show({ showsJson: true })}
        onScroll={({ currentTarget }) => numbers.current?.scrollTo(0, currentTarget.scrollTop)}
        onChange={(event) => edit(() => withOwnLineEnds(event.target.value), "json")}
      />
    </div>
  );
}
