import { ChevronLeft, ChevronRight, ChevronsRight, RotateCcw } from "lucide-react";
import {
  type SyntheticEvent,
  useEffect,
  useEffectEvent,
  useLayoutEffect,
  useRef,
  useState,
} from "react";
import type { GridPage, Outcome, Place, Tick } from "../api";
import { useCanvas } from "../canvas/useCanvas";
import { counted } from "../format";
import { usePolling } from "../panels/usePolling";
import { Button } from "../shell/Button";
import { askAboutState } from "../state/actions";
import { useLive } from "../state/live";
import { show } from "../state/ui";
import { columnsIn, Grid } from "./Grid";
import { Mark, SIGNS } from "./Mark";
import { chooseOnly, clearSelection, refreshSelection, useSelection } from "./selection";

/** The fields of the filter that are filled in. */
type Filter = Partial<Record<"start" | "end" | "unit" | "key", string>> & { failed?: boolean };

export function History() {
  const [filter, setFilter] = useState<Filter>({});
  const [places, setPlaces] = useState<Place[]>([]);
  const [section, limit] = useColumns();
  const recovering = useLive(({ others }) => others.map(({ phase }) => phase).join());
  const request = { ...filter, place: places.at(-1), limit };
  const { answer, error } = usePolling(JSON.stringify([request, recovering]), 1000, async () =>
    limit ? askAboutState<GridPage>("history", request) : undefined,
  );
  useEffect(() => refreshSelection(answer?.ticks ?? []), [answer]);
  useEffect(() => clearSelection, []);
  useCanvasInView();

  function applyFilter(changed: Filter) {
    if (JSON.stringify(changed) === JSON.stringify(filter)) return;
    setFilter(changed);
    setPlaces([]);
    clearSelection();
  }

  const older = answer?.older;
  const none = Object.keys(filter).length
    ? "No tick fits this filter."
    : "No ticks yet. Each tick of a run or a backfill gets a column here.";
  return (
    <section className="history" aria-label="History" ref={section}>
      <header>
        <FilterForm page={answer} keyed={"key" in filter} onChange={applyFilter} />
        <div className="paging">
          <Button
            icon={ChevronLeft}
            label="Older"
            disabled={!older}
            onClick={() => older && setPlaces([...places, older])}
          />
          <Button
            icon={ChevronRight}
            label="Newer"
            disabled={!places.length}
            onClick={() => setPlaces(places.slice(0, -1))}
          />
          <Button
            icon={ChevronsRight}
            label="Newest"
            disabled={!places.length}
            onClick={() => setPlaces([])}
          />
        </div>
      </header>
      {answer?.ticks.length ? (
        <>
          <Grid ticks={answer.ticks} />
          <Footer ticks={answer.ticks} />
        </>
      ) : (
        <p className={`empty ${error ? "bad" : ""}`}>{error ?? (answer && none)}</p>
      )}
    </section>
  );
}

/** How many ticks fit side by side. It is 0 until that has been measured. */
function useColumns() {
  const section = useRef<HTMLElement>(null);
  const [columns, setColumns] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(
      ([entry]) => entry && setColumns(columnsIn(entry.contentRect.width)),
    );
    if (section.current) observer.observe(section.current);
    return () => observer.disconnect();
  }, []);
  return [section, columns] as const;
}

/** The canvas gets what room the grid leaves, which changes as that fills. */
function useCanvasInView() {
  const fit = useEffectEvent(useCanvas().fit);
  useEffect(() => {
    const observer = new ResizeObserver(() => fit());
    observer.observe(document.querySelector(".stage") as Element);
    return () => {
      observer.disconnect();
      requestAnimationFrame(() => document.querySelector(".stage") && fit());
    };
  }, []);
}

function FilterForm({
  page,
  keyed,
  onChange,
}: {
  page?: GridPage;
  keyed: boolean;
  onChange: (filter: Filter) => void;
}) {
  const form = useRef<HTMLFormElement>(null);
  const sources = useRef<string[]>([]);
  if (page) sources.current = page.sources;
  function read(event: SyntheticEvent) {
    if (event.type === "submit") event.preventDefault();
    const filled = [...new FormData(form.current ?? undefined)].filter(([, value]) =>
      String(value).trim(),
    );
    onChange(
      Object.fromEntries(
        filled.map(([name, value]) => [name, name === "failed" || String(value).trim()]),
      ),
    );
  }
  return (
    <form ref={form} aria-label="Filter" onSubmit={read} onBlur={read}>
      <input name="start" className="code" aria-label="Ticks from" placeholder="from 2026-03-01" />
      <input
        name="end"
        className="code"
        aria-label="Ticks before"
        placeholder="to 2026-03-08 09:00"
      />
      {sources.current.length > 1 && (
        <select name="unit" aria-label="Ticks of" onChange={read}>
          <option value="">all units</option>
          {sources.current.map((unit) => (
            <option key={unit}>{unit}</option>
          ))}
        </select>
      )}
      {(keyed || page?.ticks.some(({ key }) => key !== null)) && (
        <input name="key" className="code" aria-label="Key" placeholder="key" />
      )}
      <label>
        <input type="checkbox" name="failed" onChange={read} />
        Only failed
      </label>
      <button type="submit" hidden />
    </form>
  );
}

function Footer({ ticks }: { ticks: Tick[] }) {
  const chosen = useSelection((selection) => selection.chosen);
  const having = (state: Outcome) => ticks.filter((tick) => tick.state === state);
  return (
    <footer>
      <ul className="legend">
        {(Object.keys(SIGNS) as Outcome[]).map(
          (state) =>
            having(state).length > 0 && (
              <li key={state}>
                <button
                  type="button"
                  title="Select these"
                  onClick={() => chooseOnly(having(state))}
                >
                  <Mark state={state} />
                  {having(state).length} {state}
                </button>
              </li>
            ),
        )}
      </ul>
      {chosen.length ? (
        <Button
          icon={RotateCcw}
          look="primary"
          onClick={() => show({ dialog: { kind: "rerun", ticks: chosen } })}
        >
          {`Rerun ${counted(chosen.length, "tick")}`}
        </Button>
      ) : (
        <small>Shift-click or Ctrl-click to rerun several</small>
      )}
    </footer>
  );
}
