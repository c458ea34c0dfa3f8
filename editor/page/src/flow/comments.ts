/** The text between the values of a list or object: white space, commas and comments. */

import { type Node, visit } from "jsonc-parser";

/** What surrounds one child of a container. */
export interface Margin {
  /** The comments above or before it, each with the space that precedes it. */
  above: string;
  /** The white space right before it. */
  space: string;
  /** What stands between it and its comma. */
  beforeComma: string;
  /** The comments at the end of its line. */
  beside: string;
}

export interface Margins {
  /** The comments on the line of the opening bracket. */
  heading: string;
  children: Margin[];
  /** What precedes the closing bracket. */
  closing: Pick<Margin, "above" | "space">;
  trailingComma: boolean;
}

// A gap holds no strings, so these need not look out for any.
const COMMENT = String.raw`(?://[^\r\n]*(?![^\r\n])|/\*(?:(?!\*/)[^])*\*/)`;
const UP_TO_COMMA = new RegExp(String.raw`^((?:\s|${COMMENT})*),`);
const TO_LINE_END = new RegExp(String.raw`^(?:[ \t]*${COMMENT})+(?=[ \t]*[\r\n])`);

export function hasComments(json: string): boolean {
  let found = false;
  visit(json, { onComment: () => (found = true) });
  return found;
}

function splitGap(gap: string) {
  const [withComma = "", beforeComma = ""] = UP_TO_COMMA.exec(gap) ?? [];
  const [beside = ""] = TO_LINE_END.exec(gap.slice(withComma.length)) ?? [];
  const rest = gap.slice(withComma.length + beside.length);
  const above = rest.trimEnd();
  return { comma: withComma !== "", beforeComma, beside, above, space: rest.slice(above.length) };
}

export function marginsOf(text: string, container: Node): Margins {
  const children = container.children ?? [];
  const starts = [container.offset + 1, ...children.map(({ offset, length }) => offset + length)];
  const gapBefore = (index: number) =>
    splitGap(
      text.slice(starts[index], children[index]?.offset ?? container.offset + container.length - 1),
    );
  const closing = gapBefore(children.length);
  return {
    heading: gapBefore(0).beside,
    children: children.map((_, index) => {
      const [{ above, space }, { beforeComma, beside }] = [gapBefore(index), gapBefore(index + 1)];
      return { above, space, beforeComma, beside };
    }),
    closing,
    trailingComma: closing.comma,
  };
}

/** Joins values and gaps. Whatever would follow a `//` comment on its line goes on the next. */
export class Writer {
  text = "";
  private inComment = false;

  constructor(private readonly newline: string) {}

  value(json: string) {
    if (!json) return;
    this.text += (this.inComment && !/^[ \t]*[\r\n]/.test(json) ? this.newline : "") + json;
    this.inComment = false;
  }

  gap(gap: string) {
    this.value(gap);
    const last = [...gap.matchAll(new RegExp(COMMENT, "g"))].at(-1);
    if (last?.[0].startsWith("//") && last.index + last[0].length === gap.length) {
      this.inComment = true;
    }
  }
}
