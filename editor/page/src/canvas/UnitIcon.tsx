import * as icon from "lucide-react";

const ICONS = new Map<string, icon.LucideIcon>([
  ["Tick", icon.Zap],
  ["Scheduler", icon.CalendarClock],
  ["Generator", icon.Timer],
  ["Barrier", icon.Fence],
  ["Delay", icon.Hourglass],
  ["Map", icon.PencilLine],
  ["Filter", icon.Funnel],
  ["Assert", icon.ShieldCheck],
  ["Switch", icon.Signpost],
  ["Split", icon.Split],
  ["Repeater", icon.Repeat],
  ["Parse", icon.Regex],
  ["Window", icon.ChartColumn],
  ["Reducer", icon.Sigma],
  ["Join", icon.Merge],
  ["Lookup", icon.BookOpen],
  ["Dedupe", icon.CopyMinus],
  ["Function", icon.SquareFunction],
  ["Job", icon.Cog],
  ["Command", icon.Terminal],
  ["Source", icon.FileOutput],
  ["Sink", icon.FileInput],
  ["Http", icon.Globe],
  ["Webhook", icon.Webhook],
  ["EmailSink", icon.Mail],
  ["SqlQuery", icon.Database],
  ["TableSink", icon.Table],
  ["KafkaSource", icon.LogOut],
  ["KafkaSink", icon.LogIn],
  ["DevoSink", icon.CloudUpload],
  ["DevoQuery", icon.CloudDownload],
  ["Publish", icon.RadioTower],
  ["Subscribe", icon.Rss],
]);

export function UnitIcon({ type, group }: { type: string; group: string | undefined }) {
  const Icon = ICONS.get(type) ?? (group === "parts" ? icon.Boxes : icon.Puzzle);
  return (
    <span className="unit-icon" data-group={group}>
      <Icon size={15} aria-hidden />
    </span>
  );
}
