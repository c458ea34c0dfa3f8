import { Pause, Play, Zap } from "lucide-react";
import type { Summary } from "../api";
import { notify } from "../state/ui";
import { ActionButton } from "./ActionButton";

interface Props {
  flow: Summary;
  send: (action: string, more?: object) => Promise<unknown>;
}

/** Pause, unpause and trigger, which go through the store to whichever process runs the flow. */
export function Steering({ flow, send }: Props) {
  const trigger = (unit: string) =>
    send("trigger", { unit }).then(() => notify(`Triggered ${unit} in ${flow.flow}.`));
  return (
    <>
      {flow.running &&
        flow.schedules.map((unit) => (
          <ActionButton
            className="steering"
            key={unit}
            icon={Zap}
            title={`One extra tick of ${unit}, now`}
            action={() => trigger(unit)}
          >
            {flow.schedules.length > 1 ? `Trigger ${unit}` : "Trigger"}
          </ActionButton>
        ))}
      {flow.paused ? (
        <ActionButton
          className="steering"
          icon={Play}
          title="Let the sources go on"
          action={() => send("unpause")}
        >
          Unpause
        </ActionButton>
      ) : (
        (flow.running || flow.served) && (
          <ActionButton
            className="steering"
            icon={Pause}
            title="Hold the sources. Work under way goes on"
            action={() => send("pause")}
          >
            Pause
          </ActionButton>
        )
      )}
    </>
  );
}
