import { CircleAlert, TriangleAlert } from "lucide-react";
import type { Problem } from "../api";
import { useCanvas } from "../canvas/useCanvas";
import { lineOf } from "../flow/locating";
import { showLine } from "../shell/JsonView";
import { current } from "../state/document";
import { ownerOf } from "../state/problems";
import { show } from "../state/ui";

export function Problems({ problems }: { problems: Problem[] }) {
  const canvas = useCanvas();

  function goTo(problem: Problem) {
    const owner = ownerOf(problem);
    if (current().flow.units.has(owner)) canvas.openForm(owner);
    else if (["variables", "on_error", "name"].includes(owner)) show({ side: "flow" });
    else return showLine(lineOf(current().flow, problem));
    requestAnimationFrame(() => document.getElementById(problem.where)?.focus());
  }

  if (problems.length === 0) return <p className="empty">No problems.</p>;
  return (
    <ul className="problems scroll">
      {problems.map((problem) => (
        <li key={problem.where + problem.message} className={problem.warning ? "doubtful" : "bad"}>
          <button type="button" onClick={() => goTo(problem)}>
            {problem.warning ? <TriangleAlert size={14} /> : <CircleAlert size={14} />}
            {problem.where && <code>{problem.where}</code>}
            <span>{problem.message}</span>
          </button>
        </li>
      ))}
    </ul>
  );
}
