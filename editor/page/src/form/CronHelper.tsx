import { useEffect, useState } from "react";
import type { Timetable } from "../api";
import { find, quote, setValue } from "../flow/json";
import { askAboutFlow, edit, useDocument } from "../state/document";

const REFRESH_MS = 2000;
const PRESETS = {
  "every second": "* * * * * ?",
  "every 5 minutes": "*/5 * * * *",
  hourly: "0 * * * *",
  "weekdays at 9": "0 9 * * MON-FRI",
  monthly: "0 0 1 * *",
};

/** A unit's schedule in English, with its next times. Its problems show on the settings. */
export function CronHelper({ unit, presets }: { unit: string; presets?: boolean }) {
  const checked = useDocument((state) => state.checked);
  const blank = useDocument(({ flow }) =>
    ["cron", "schedules", "cron_field"].every(
      (setting) => !find(flow.tree, ["units", unit, setting]),
    ),
  );
  const [timetable, setTimetable] = useState<Timetable | null>(null);

  useEffect(() => {
    let wanted = Boolean(checked);
    const refresh = () =>
      askAboutFlow<Timetable | null>("schedule", { unit })
        .catch(() => null)
        .then((answer) => wanted && setTimetable(answer));
    refresh();
    const timer = setInterval(refresh, REFRESH_MS);
    return () => {
      wanted = false;
      clearInterval(timer);
    };
  }, [unit, checked]);

  if (blank && presets) return <Presets unit={unit} />;
  if (!timetable) return null;
  const alreadyShown = (warning: string) =>
    checked.problems.some(({ where, message }) => where.startsWith(unit) && message === warning);
  return (
    <section className="timetable" aria-label="Schedule">
      <strong>{timetable.description}</strong>
      <small>
        {timetable.times.length ? "Next times" : "No further times"} in {timetable.zone}
        {timetable.dialect && `, read as ${timetable.dialect} cron`}
      </small>
      <ol>
        {timetable.times.map((time) => (
          <li key={time}>{time}</li>
        ))}
      </ol>
      {timetable.warnings
        .filter((warning) => !alreadyShown(warning))
        .map((warning) => (
          <p key={warning} className="note doubtful">
            {warning}
          </p>
        ))}
    </section>
  );
}

function Presets({ unit }: { unit: string }) {
  function choose(cron: string) {
    edit((text) => setValue(text, ["units", unit, "cron"], quote(cron)));
    document.getElementById(`${unit}.cron`)?.focus();
  }
  return (
    <div className="presets">
      {Object.entries(PRESETS).map(([name, cron]) => (
        <button key={name} type="button" title={cron} onClick={() => choose(cron)}>
          {name}
        </button>
      ))}
    </div>
  );
}
