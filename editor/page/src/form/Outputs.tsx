import { Eye, X } from "lucide-react";
import { useRef, useState } from "react";
import { type Endpoint, readEndpoint, spellEndpoint } from "../flow/links";
import { Button } from "../shell/Button";
import { useDocument } from "../state/document";
import { erase, link } from "../state/drawing";
import { watch } from "../state/ui";

export function useAllInputs(): string[] {
  const ports = useDocument(({ diagram }) => diagram.ports);
  return [...ports].flatMap(([unit, { inputs }]) => inputs.map((port) => `${unit}.${port}`));
}

/** Each arrow key or letter changes a closed list's choice, so one made by keys waits for Enter. */
function LinkTo({ source }: { source: Endpoint }) {
  const inputs = useAllInputs();
  const [chosen, setChosen] = useState("");
  const byKeys = useRef(false);
  function confirm(input: string) {
    if (input) link({ source, target: readEndpoint(input) });
    setChosen("");
  }
  return (
    <>
      <select
        aria-label={`Link ${spellEndpoint(source)} to`}
        className={chosen ? "" : "unset"}
        value={chosen}
        onPointerDown={() => (byKeys.current = false)}
        onKeyDown={(event) => {
          byKeys.current = true;
          if (event.key !== "Enter" || !chosen) return;
          event.preventDefault();
          confirm(chosen);
        }}
        onChange={({ target }) => (byKeys.current ? setChosen : confirm)(target.value)}
      >
        <option value="">Link to…</option>
        {inputs.map((input) => (
          <option key={input}>{input}</option>
        ))}
      </select>
      {chosen && <Button onClick={() => confirm(chosen)}>Link</Button>}
    </>
  );
}

/** A unit's links, for those who would rather not drag. */
export function Outputs({ unit }: { unit: string }) {
  const { ports, hops } = useDocument((state) => state.diagram);
  return ports.get(unit)?.outputs.map((port) => {
    const name = `${unit}.${port}`;
    const links = [...hops].filter(([, hop]) => spellEndpoint(hop.source) === name);
    return (
      <div key={port} className="outlet">
        <code className="clip">{port}</code>
        <div>
          {links.map(([id, { target }]) => (
            <span key={id} className="chip">
              {spellEndpoint(target)}
              <Button icon={X} label={`Remove ${id}`} onClick={() => erase([], [id])} />
            </span>
          ))}
          <LinkTo source={{ unit, port }} />
        </div>
        <Button icon={Eye} label={`Watch ${name}`} onClick={() => watch(name)} />
      </div>
    );
  });
}
