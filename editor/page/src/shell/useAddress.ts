import { useEffect } from "react";
import { current, useDocument } from "../state/document";
import { leave, open } from "../state/files";
import { show, useUi, viewInAddress } from "../state/ui";
import { useListener } from "./useListener";

/** The address names the view and the flow, so that a reload and the Back button return to them. */
export function useAddress() {
  const view = useUi((ui) => ui.view);
  const file = useDocument((state) => state.file);
  useEffect(() => {
    const address = `?${view}#${encodeURIComponent(file)}`;
    if (viewInAddress() && viewInAddress() !== view) history.pushState(null, "", address);
    else history.replaceState(null, "", address);
  }, [view, file]);
  useListener("popstate", () => {
    const [view, file] = [viewInAddress() ?? "editor", decodeURIComponent(location.hash.slice(1))];
    if (view === "flows" || !file || file === current().file) show({ view });
    else leave(() => open(file).then(() => show({ view })));
  });
}
