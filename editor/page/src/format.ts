const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const brief = (count: number) =>
  count < 10_000 ? count.toLocaleString("en") : compact.format(count);

export const counted = (count: number, noun: string) =>
  `${brief(count)} ${noun}${count === 1 ? "" : "s"}`;

/** An instant on the reader's clock, with its date unless that is today. */
export function localTime(instant: string): string {
  const moment = new Date(instant);
  const today = moment.toDateString() === new Date().toDateString();
  return moment.toLocaleString([], {
    dateStyle: today ? undefined : "medium",
    timeStyle: "medium",
    hourCycle: "h23",
  });
}

export const capitalised = (text: string) => text.replace(/./, (first) => first.toUpperCase());

/** A tick's instant on its schedule's clock, as the range of a filter or a backfill is read. */
export const tickTime = (instant: string) => instant.slice(0, 19).replace("T", " ");

export function duration(seconds: number): string {
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${Number(seconds.toPrecision(3))} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} m ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} m`;
}

const relative = new Intl.RelativeTimeFormat("en", { numeric: "always" });
const STEPS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
] as const;

/** "in 5 minutes" or "3 hours ago". */
export function fromNow(instant: string): string {
  const seconds = (Date.parse(instant) - Date.now()) / 1000;
  if (Math.abs(seconds) < 2) return "now";
  const [unit, size] = STEPS.find(([, size]) => Math.abs(seconds) >= size) ?? ["second", 1];
  return relative.format(Math.round(seconds / size), unit);
}

export const percent = ([done, total]: [number, number]) => Math.floor((100 * done) / (total || 1));
