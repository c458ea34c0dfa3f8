import { Panel } from "@xyflow/react";
import { ArrowLeft, ChevronRight } from "lucide-react";
import { Fragment } from "react";
import { Button } from "../shell/Button";
import { useDocument } from "../state/document";
import { backTo } from "../state/files";

/** While a part is open: the flows that lead to it, each as a way back. */
export function Trail() {
  const trail = useDocument((state) => state.trail);
  const file = useDocument((state) => state.file);
  if (trail.length === 0) return null;
  return (
    <Panel position="top-left" className="trail">
      {trail.map((outer, depth) => (
        <Fragment key={outer}>
          <Button
            icon={depth ? undefined : ArrowLeft}
            look="quiet"
            label={`Back to ${outer}`}
            onClick={() => backTo(depth)}
          >
            {outer}
          </Button>
          <ChevronRight size={14} aria-hidden />
        </Fragment>
      ))}
      <strong>{file}</strong>
      <small>An edit here changes every flow that uses this part.</small>
    </Panel>
  );
}
