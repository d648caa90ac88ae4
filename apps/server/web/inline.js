// Markdown within a line. HTML stays text, and a picture is only a link, so nothing is fetched.

import { element } from "./dom.js";

const MAX_DEPTH = 6;
// Spans have a greatest length, so that a text full of unclosed marks takes linear time.
const SPAN = new RegExp(
  [
    // Formulas and backslashes stay as written, and no mark within or after them opens a span.
    /\\\(.{1,1000}?\\\)|\\\[[^]{1,2000}?\\\]|\$\$[^]{1,2000}?\$\$/,
    /(?<![\w$])\$(?![\s$])[^$`\n]{0,500}[^\s$*(`]\$(?![\w$])/,
    /\\{1,100}[*_~`[$]?/,
    /(?<ticks>`{1,3})(?!`)(?<code>.{1,1000}?)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]\n]{1,500})\]\((?<target>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"\n]{0,200}")?\)/,
    /(?<address>\bhttps?:\/\/(?:[^\s<>()]|\([^\s()]{0,200}\)){0,2000}(?:[\w/=#-]|\([^\s()]{0,200}\)))/,
    /(?<![a-zA-Z\d)])\*\*(?<bold>\S.{0,1000}?)(?<!\s)\*\*(?!\*)/,
    /~~(?<struck>\S.{0,1000}?)~~/,
    /(?<![\w*])\*(?<starred>[^\s*](?:(?:[^*\n]|\*\*){0,1000}?[^\s])?)\*(?![\w*])/,
    /(?<!\w)_(?<underscored>[^\s_](?:.{0,1000}?[^\s_])?)_(?!\w)/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

/** Null unless the target is an absolute web or mail address. */
function link(target, children) {
  if (!/^(https?:\/\/|mailto:)/i.test(target)) return null;
  const attributes = { href: target, title: target, target: "_blank", rel: "noopener noreferrer" };
  return element("a", attributes, children);
}

/** Null for what is to stay as it was written. */
function span(found, depth) {
  const inner = (text) => inline(text, depth + 1);
  if (found.code) return element("code", {}, found.code);
  if (found.label) return link(found.target, inner(found.label));
  if (found.address) return link(found.address, found.address);
  if (found.bold) return element("strong", {}, inner(found.bold));
  if (found.struck) return element("del", {}, inner(found.struck));
  const slanted = found.starred ?? found.underscored;
  return slanted ? element("em", {}, inner(slanted)) : null;
}

/** Nodes and strings. */
export function inline(text, depth = 0) {
  if (depth > MAX_DEPTH) return [text];
  const parts = [];
  let done = 0;
  for (const match of text.matchAll(SPAN)) {
    parts.push(text.slice(done, match.index), span(match.groups, depth) ?? match[0]);
    done = match.index + match[0].length;
  }
  return [...parts, text.slice(done)];
}
