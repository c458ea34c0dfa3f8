import { useState } from "react";

interface Props {
  name: string;
  label: string;
  /** What is wrong with a name, if anything. */
  objection: (name: string) => string | false;
  onRename: (name: string) => void;
}

/**
 * A name takes effect on Enter, on saving or on leaving the box, since other things refer to it.
 * One that is refused stays in the box, with the reason, until it is mended or the form is closed.
 */
export function NameInput({ name, label, objection, onRename }: Props) {
  const [draft, setDraft] = useState<{ typed: string; replaces: string }>();
  const value = draft?.replaces === name ? draft.typed : name;
  const wanted = value === name ? name : value.trim();
  const wrong = wanted !== name && objection(wanted);
  function finish() {
    if (wrong) return;
    if (wanted !== name) onRename(wanted);
    setDraft(undefined);
  }
  return (
    <div className="name">
      <input
        aria-label={label}
        aria-invalid={Boolean(wrong)}
        spellCheck={false}
        value={value}
        onChange={(event) => setDraft({ typed: event.target.value, replaces: name })}
        onBlur={finish}
        onKeyDown={({ key, ctrlKey, metaKey }) =>
          (key === "Enter" || (key === "s" && (ctrlKey || metaKey))) && finish()
        }
      />
      {wrong && <p className="note bad">{wrong}</p>}
    </div>
  );
}
