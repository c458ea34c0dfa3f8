/** Links as they are written, "A.out -> B -> C.in", and the single hops that they stand for. */

export interface Ports {
  inputs: string[];
  outputs: string[];
}
export type PortsOf = (unit: string) => Ports | undefined;

export interface Endpoint {
  unit: string;
  port: string;
}
export interface Hop {
  source: Endpoint;
  target: Endpoint;
}

export const spellEndpoint = ({ unit, port }: Endpoint) => `${unit}.${port}`;
export const spellHop = (hop: Hop) =>
  `${spellEndpoint(hop.source)} -> ${spellEndpoint(hop.target)}`;

export function readEndpoint(text: string): Endpoint {
  const [unit = "", ...rest] = text.trim().split(".");
  return { unit, port: rest.join(".") };
}

/** Inside a chain a port belongs to the side that has it, and the other side is the first. */
function writtenHops(link: string, portsOf: PortsOf): Hop[] {
  const stops = link.split("->").map(readEndpoint);
  const isOutput = ({ unit, port }: Endpoint) => portsOf(unit)?.outputs.includes(port);
  return stops.slice(1).map((end, index) => {
    const start = stops[index] as Endpoint;
    return {
      source: index > 0 && !isOutput(start) ? { ...start, port: "" } : start,
      target: index < stops.length - 2 && isOutput(end) ? { ...end, port: "" } : end,
    };
  });
}

/** No port, or "in", stands for a unit's first input. */
export const inputOf = ({ unit, port }: Endpoint, portsOf: PortsOf): Endpoint => ({
  unit,
  port: (port !== "in" && port) || portsOf(unit)?.inputs[0] || "in",
});

/** No port stands for a unit's first output. */
export const outputOf = ({ unit, port }: Endpoint, portsOf: PortsOf): Endpoint => ({
  unit,
  port: port || portsOf(unit)?.outputs[0] || "out",
});

const resolve = ({ source, target }: Hop, portsOf: PortsOf): Hop => ({
  source: outputOf(source, portsOf),
  target: inputOf(target, portsOf),
});

export const hopsOf = (link: string, portsOf: PortsOf) =>
  writtenHops(link, portsOf).map((hop) => resolve(hop, portsOf));

/** What remains of a link without some of its hops: a chain falls into pieces. */
export function withoutHops(link: string, portsOf: PortsOf, goes: (hop: Hop) => boolean): string[] {
  const hops = writtenHops(link, portsOf);
  const stays = hops.map((hop) => !goes(resolve(hop, portsOf)));
  if (stays.every(Boolean)) return [link];
  const stops = link.split("->").map((stop) => stop.trim());
  const spell = (end: Endpoint) => (end.port ? spellEndpoint(end) : end.unit);
  const pieces: string[][] = [];
  hops.forEach(({ source, target }, index) => {
    if (!stays[index]) return;
    if (!stays[index - 1]) pieces.push([spell(source)]);
    pieces.at(-1)?.push(stays[index + 1] ? (stops[index + 1] as string) : spell(target));
  });
  return pieces.map((piece) => piece.join(" -> "));
}

/** Change each stop of a link, or a lone endpoint, and keep the spacing. */
export const mapStops = (link: string, change: (stop: string) => string) =>
  link
    .split("->")
    .map((stop) => stop.replace(stop.trim(), change))
    .join("->");
