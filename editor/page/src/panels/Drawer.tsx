import { ChevronDown, ChevronUp } from "lucide-react";
import { brief } from "../format";
import { Button } from "../shell/Button";
import { useDocument } from "../state/document";
import { letterCount, useLive } from "../state/live";
import { severityOf } from "../state/problems";
import { show, type Tab, useUi } from "../state/ui";
import { Backfills } from "./Backfills";
import { Events } from "./Events";
import { Letters } from "./Letters";
import { Output } from "./Output";
import { Problems } from "./Problems";

export function Drawer() {
  const open = useUi((ui) => ui.tab);
  const watched = useUi((ui) => ui.watched);
  const problems = useDocument((state) => state.checked.problems);
  const letters = useLive(letterCount);
  const backfills = useLive((live) => live.standing?.unfinished_backfills);

  const tab = (name: Tab, title: string, count = 0, severity = "bad") => (
    <button
      type="button"
      role="tab"
      aria-selected={open === name}
      onClick={() => show({ tab: open === name ? null : name })}
    >
      {title}
      {count > 0 && <span className={`badge ${severity}`}>{brief(count)}</span>}
    </button>
  );
  return (
    <section className={`drawer ${open ? "open" : ""}`}>
      <header>
        <div role="tablist">
          {tab("problems", "Problems", problems.length, severityOf(problems))}
          {tab("events", "Events")}
          {tab("letters", "Dead letters", letters)}
          {tab("backfills", "Backfills", backfills, "doubtful")}
          {tab("output", "Output")}
        </div>
        <Button
          icon={open ? ChevronDown : ChevronUp}
          label={open ? "Hide the panel" : "Show the panel"}
          onClick={() => show({ tab: open ? null : "problems" })}
        />
      </header>
      {open && (
        <div role="tabpanel">
          {open === "problems" && <Problems problems={problems} />}
          {open === "events" && <Events key={watched} port={watched} />}
          {open === "letters" && <Letters />}
          {open === "backfills" && <Backfills />}
          {open === "output" && <Output />}
        </div>
      )}
    </section>
  );
}
