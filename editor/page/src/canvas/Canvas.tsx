import {
  Background,
  type Connection,
  ControlButton,
  Controls,
  type Edge,
  MiniMap,
  type OnNodesChange,
  ReactFlow,
  useReactFlow,
} from "@xyflow/react";
import { Maximize } from "lucide-react";
import {
  type DragEvent,
  type KeyboardEvent,
  type MouseEvent,
  useEffect,
  useEffectEvent,
  useLayoutEffect,
  useState,
} from "react";
import type { Point } from "../flow/flow";
import { GRID } from "../flow/layout";
import { readEndpoint } from "../flow/links";
import { useListener } from "../shell/useListener";
import { current, useDocument } from "../state/document";
import { link, move } from "../state/drawing";
import { useLive } from "../state/live";
import { show, useUi, watch } from "../state/ui";
import { edgesOf, nodesOf, type UnitNode } from "./elements";
import { LinkLine } from "./LinkLine";
import { Trail } from "./Trail";
import { UnitBox } from "./UnitBox";
import { MIN_ZOOM, useCanvas, useWantedSelection } from "./useCanvas";

export const DRAGGED_TYPE = "application/x-flowkit-unit";

const NODE_TYPES = { unit: UnitBox };
const EDGE_TYPES = { link: LinkLine };
const SNAP: [number, number] = [GRID, GRID];
const ADDS_TO_SELECTION = ["Control", "Meta"];
/** Beyond this many units there is a map, and links do not move: repainting them costs too much. */
const MANY_UNITS = 30;

const connect = ({ source, sourceHandle, target, targetHandle }: Connection) =>
  link({
    source: { unit: source, port: sourceHandle ?? "" },
    target: { unit: target, port: targetHandle ?? "" },
  });

function noteDistance({ zoom }: { zoom: number }) {
  const far = zoom < (current().flow.units.size > MANY_UNITS ? 0.4 : 0.25);
  if (far !== useUi.getState().far) show({ far });
}

/** An open form follows the clicks. */
function followClick(_: unknown, node: UnitNode) {
  const { side } = useUi.getState();
  if (side && side !== "flow") show({ side: { unit: node.id } });
}

function watchIfCount({ target }: MouseEvent, { source, sourceHandle }: Edge) {
  if ((target as Element).closest(".count")) watch(`${source}.${sourceHandle}`);
}

/** Otherwise a Shift-drag would extend it, and Ctrl-C would copy that text and not the units. */
const dropTextSelection = () => getSelection()?.removeAllRanges();

export function Canvas() {
  const { nodes, edges, onNodesChange, setEdges } = useElements();
  const theme = useUi((ui) => ui.theme);
  const backfilling = useLive(({ mode }) => mode === "backfill"); // it needs the processor more
  const far = useUi((ui) => ui.far);
  const editing = useUi((ui) => ui.view === "editor");
  const canvas = useCanvas();
  useKeepingInView();
  const many = nodes.length > MANY_UNITS;

  function acceptUnit(event: DragEvent) {
    if (!event.dataTransfer.types.includes(DRAGGED_TYPE)) return;
    event.preventDefault();
    if (event.type !== "drop") return;
    canvas.add(event.dataTransfer.getData(DRAGGED_TYPE), { x: event.clientX, y: event.clientY });
  }

  function openOnEnter(event: KeyboardEvent) {
    const { classList, dataset } = event.target as HTMLElement;
    const plain = event.key === "Enter" && !event.ctrlKey && !event.metaKey;
    if (!plain || !classList.contains("react-flow__node") || !dataset.id) return;
    event.preventDefault();
    canvas.openForm(dataset.id);
  }

  return (
    <ReactFlow
      className={`${many || backfilling ? "" : "lively"} ${far ? "far" : ""}`}
      onlyRenderVisibleElements={many && !far}
      onViewportChange={noteDistance}
      nodes={nodes}
      nodesDraggable={editing}
      nodesConnectable={editing}
      edges={edges}
      nodeTypes={NODE_TYPES}
      edgeTypes={EDGE_TYPES}
      onNodesChange={onNodesChange}
      onEdgesChange={(changes) => setEdges((now) => changes.applyTo(now))}
      onConnect={connect}
      onEdgeClick={watchIfCount}
      onNodeClick={followClick}
      onNodeDoubleClick={(_, node) => canvas.openForm(node.id)}
      onDragOver={acceptUnit}
      onDrop={acceptUnit}
      onKeyDown={openOnEnter}
      onPointerDownCapture={dropTextSelection}
      forceColorMode={theme}
      deleteKeyCode={null}
      multiSelectionKeyCode={ADDS_TO_SELECTION}
      connectOnClick={false}
      connectionRadius={30}
      zoomOnDoubleClick={false}
      minZoom={MIN_ZOOM}
      snapToGrid
      snapGrid={SNAP}
    >
      {!far && <Background gap={2 * GRID} size={1.5} />}
      <Controls showInteractive={false} showFitView={false}>
        <ControlButton title="Fit into view" aria-label="Fit into view" onClick={canvas.fit}>
          <Maximize />
        </ControlButton>
      </Controls>
      <Trail />
      {many && <MiniMap pannable zoomable />}
      {nodes.length === 0 && <Welcome />}
    </ReactFlow>
  );
}

/** React Flow owns selection and a drag under way. Everything else comes from the text. */
function useElements() {
  const diagram = useDocument((state) => state.diagram);
  const wanted = useWantedSelection();
  const [nodes, setNodes] = useState<UnitNode[]>([]);
  const [edges, setEdges] = useState<Edge[]>([]);

  useLayoutEffect(() => {
    setNodes((before) => nodesOf(diagram, before));
    setEdges((before) => edgesOf(diagram, before));
  }, [diagram]);
  useLayoutEffect(() => {
    const mark = <Item extends UnitNode | Edge>(item: Item) => {
      const selected = wanted.includes(item.id);
      return Boolean(item.selected) === selected ? item : { ...item, selected };
    };
    setNodes((before) => before.map(mark));
    setEdges((before) => before.map(mark));
  }, [wanted]);

  const onNodesChange: OnNodesChange<UnitNode> = (changes) => {
    setNodes((now) => changes.applyTo(now));
    const settled = new Map<string, Point>();
    for (const change of changes) {
      if (change.type === "position" && change.position && !change.dragging) {
        settled.set(change.id, change.position);
      }
    }
    if (settled.size) move(settled);
  };
  return { nodes, edges, onNodesChange, setEdges };
}

/** Keeps what matters in view when a flow is opened, a panel comes up or the window changes. */
function useKeepingInView() {
  const opened = useDocument((state) => state.opened);
  const watched = useUi((ui) => ui.watched);
  const { viewportInitialized } = useReactFlow();
  const canvas = useCanvas();
  const fit = useEffectEvent(canvas.fit);
  const reveal = useEffectEvent(canvas.reveal);
  useEffect(() => {
    if (opened && viewportInitialized) fit();
  }, [opened, viewportInitialized]);
  useEffect(() => {
    if (watched) reveal(readEndpoint(watched).unit);
  }, [watched]);
  useListener("resize", () => {
    const [unit] = canvas.selected();
    if (unit) canvas.reveal(unit);
    else canvas.fit();
  });
}

function Welcome() {
  return (
    <div className="welcome">
      <h2>Draw a flow</h2>
      <p>Drag a unit here from the left, then drag from its output to another unit's input.</p>
      <p>Or drop a Devo Flow export or an Exosphere graph to import it.</p>
      <p>To open another flow of this folder, click the file's name above.</p>
    </div>
  );
}
