import { type ComponentProps, type MouseEvent, useState } from "react";
import { complain } from "../state/ui";
import { Button } from "./Button";

type Props = Omit<ComponentProps<typeof Button>, "onClick"> & { action: () => unknown };

/** A button that acts once: not on the second click of a double click, nor while it awaits its answer. */
export function ActionButton({ action, ...rest }: Props) {
  const [waiting, setWaiting] = useState(false);
  function act({ detail }: MouseEvent) {
    if (detail > 1 || waiting) return;
    setWaiting(true);
    Promise.resolve(action())
      .catch(complain)
      .finally(() => setWaiting(false));
  }
  return <Button {...rest} aria-busy={waiting} onClick={act} />;
}
