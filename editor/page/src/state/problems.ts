import { useShallow } from "zustand/react/shallow";
import type { Problem } from "../api";
import type { Path } from "../flow/json";
import { useDocument } from "./document";

/** The unit, or other part of the flow, that a problem belongs to. */
export const ownerOf = ({ where }: Problem) => where.split(/[./[]/)[0] ?? "";

/** A path in the file as problems spell it: "Every.schedules[0].cron". */
export const whereOf = (path: Path) =>
  path
    .map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`))
    .join("")
    .replace(/^\.(units\.)?/, "");

/** Whether a problem is about the value at a path, or about something inside it. */
export function isWithin({ where }: Problem, path: Path) {
  const outer = whereOf(path);
  return where === outer || [".", "[", "/"].some((sign) => where.startsWith(outer + sign));
}

/** The problems of a value, but for those of the parts that show their own. */
export const useOwnProblems = (path: Path, parts: Path) =>
  useProblems(
    (problem) =>
      isWithin(problem, path) && !parts.some((part) => isWithin(problem, [...path, part])),
  );

export const useProblems = (matches: (problem: Problem) => boolean) =>
  useDocument(useShallow((state) => state.checked.problems.filter(matches)));

export const severityOf = (problems: Problem[]) =>
  problems.some((each) => !each.warning) ? "bad" : problems.length ? "doubtful" : "";
