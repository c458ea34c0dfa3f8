import "@xyflow/react/dist/style.css";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/canvas.css";
import "./styles/form.css";
import "./styles/panels.css";
import "./styles/console.css";
import "./history/history.css";
import "./overview/overview.css";
import { ReactFlowProvider } from "@xyflow/react";
import { createRoot } from "react-dom/client";
import { App } from "./shell/App";
import { begin } from "./state/files";

const root = createRoot(document.getElementById("root") as HTMLElement);

begin().then(
  () =>
    root.render(
      <ReactFlowProvider>
        <App />
      </ReactFlowProvider>,
    ),
  (error: Error) => root.render(<p className="empty">{error.message}</p>),
);
