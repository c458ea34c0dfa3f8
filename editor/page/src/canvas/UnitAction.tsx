import { Play, SquareArrowOutUpRight } from "lucide-react";
import { isPart } from "../flow/flow";
import { Button } from "../shell/Button";
import { press } from "../state/actions";
import { openPart } from "../state/files";

function actionOf(unit: string, type: string) {
  if (type === "Tick") return { verb: "Fire", icon: Play, act: () => press(unit) };
  if (isPart(type)) return { verb: "Open", icon: SquareArrowOutUpRight, act: () => openPart(type) };
}

interface Props {
  unit: string;
  type: string;
  inForm?: boolean;
}

/** Fires a Tick, or opens a part. Tab skips it on the canvas, where Enter is for opening forms. */
export function UnitAction({ unit, type, inForm }: Props) {
  const action = actionOf(unit, type);
  if (!action) return null;
  const { verb, icon, act } = action;
  return inForm ? (
    <Button icon={icon} onClick={act}>
      {verb}
    </Button>
  ) : (
    <Button
      icon={icon}
      label={`${verb} ${unit}`}
      className="action nodrag"
      tabIndex={-1}
      onClick={act}
      onDoubleClick={(event) => event.stopPropagation()}
    />
  );
}
