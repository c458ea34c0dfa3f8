import { Pause, Play } from "lucide-react";
import { useState } from "react";
import type { Sample } from "../api";
import { readEndpoint } from "../flow/links";
import { counted } from "../format";
import { Button } from "../shell/Button";
import { askAboutFlow } from "../state/document";
import { runsElsewhere, sentBy, useLive } from "../state/live";
import { usePolling } from "./usePolling";

const MOST_COLUMNS = 60;
const MOST_SAMPLES = 50;
const OUT_OF_REACH =
  "Another process runs this flow, so its events cannot be sampled. A dry run shows some.";

export function Events({ port }: { port: string | null }) {
  if (port) return <Samples port={port} />;
  return <p className="empty">Click a port or a link's count to see the events that pass it.</p>;
}

function Samples({ port }: { port: string }) {
  const { unit, port: output } = readEndpoint(port);
  const sent = useLive((live) => sentBy(live, unit, output));
  const elsewhere = useLive(runsElsewhere);
  const backfilling = useLive(({ mode }) => mode === "backfill");
  const { answer: latest = [], error } = usePolling(
    `${port} ${sent > 0} ${backfilling}`,
    backfilling ? 2000 : 500,
    () => askAboutFlow<Sample[]>("samples", { port, text: undefined }),
  );
  const [held, hold] = useState<Sample[]>();
  const samples = elsewhere ? [] : (held ?? latest);
  return (
    <>
      <div className="strip">
        <code>{port}</code>
        <span className="clip">
          {counted(sent, "event")}
          {sent > MOST_SAMPLES && samples.length > 0 && `, of which ${samples.length} are shown`}
        </span>
        <Button
          icon={held ? Play : Pause}
          look="quiet"
          onClick={() => hold(held ? undefined : latest)}
        >
          {held ? "Follow" : "Pause"}
        </Button>
      </div>
      {samples.length ? (
        <EventTable samples={samples} />
      ) : (
        <p className="empty">
          {error ?? (elsewhere ? OUT_OF_REACH : "No events have been seen here yet.")}
        </p>
      )}
    </>
  );
}

function EventTable({ samples }: { samples: Sample[] }) {
  const names = new Set(samples.flatMap(({ fields }) => fields.map(([name]) => name)));
  const columns = names.size ? [...names].slice(0, MOST_COLUMNS) : ["(no fields)"];
  return (
    <div className="scroll">
      <table className="events" aria-label="Sampled events">
        <thead>
          <tr>
            {columns.map((name) => (
              <th key={name}>{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {samples.toReversed().map(({ id, fields }) => {
            const values = new Map(fields);
            return (
              <tr key={id}>
                {columns.map((name) => (
                  <td key={name} title={values.get(name)}>
                    {names.size ? values.get(name) : "{}"}
                  </td>
                ))}
              </tr>
            );
          })}
        </tbody>
      </table>
    </div>
  );
}
