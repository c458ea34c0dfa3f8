import type { UnitType } from "../api";

export type Entry = Pick<UnitType, "type" | "group" | "summary"> & Partial<UnitType>;

/** What Node-RED calls the nearest thing. */
const OTHER_NAMES = new Map([
  ["Tick", "inject"],
  ["Sink", "debug"],
  ["Map", "change"],
  ["Command", "exec"],
  ["Dedupe", "rbe"],
  ["Http", "request"],
]);

/** Where a word may be found, from the most telling place to the least. */
function placesOf({ type, group, summary, description = "", schema }: Entry): string[] {
  const settings = Object.entries(schema?.properties ?? {});
  const places = [
    type,
    OTHER_NAMES.get(type) ?? "",
    `${group} ${summary}`,
    settings.map(([name]) => name).join(" "),
    `${description} ${settings.map(([, setting]) => setting.description).join(" ")}`,
  ];
  return places.map((place) => place.toLowerCase());
}

/** The units that mention every word, the likeliest first. `module:Class` or a path offers that. */
export function search(types: Entry[], query: string): Entry[] {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return types;
  if (/^[\w.]+:\w+$/.test(query) && !types.some(({ type }) => type === query)) {
    return [{ type: query, group: "custom", summary: "A unit of your own, from a module." }];
  }
  if (/\.jsonc?$/i.test(query) && !types.some(({ type }) => type === query)) {
    return [{ type: query, group: "parts", summary: "The flow in that file, as one unit." }];
  }
  const ranked = types.flatMap((entry) => {
    const places = placesOf(entry);
    const found = words.map((word) => places.findIndex((place) => place.includes(word)));
    const rank = found.reduce((sum, place) => sum + place);
    return found.includes(-1) ? [] : [{ entry, rank }];
  });
  const start = ({ type }: Entry) => Number(type.toLowerCase().startsWith(words[0] as string));
  return ranked
    .toSorted(
      (a, b) =>
        a.rank - b.rank ||
        start(b.entry) - start(a.entry) ||
        a.entry.type.length - b.entry.type.length,
    )
    .map(({ entry }) => entry);
}
