// Markdown's blocks as DOM nodes. Unfinished text, such as an open code fence, renders too.

import { copyButton, element } from "./dom.js";
import { highlight } from "./highlight.js";
import { inline } from "./inline.js";

const MAX_DEPTH = 12;
const FENCE = /^( *)(`{3,}|~{3,})([^`]*)$/;
const HEADING = /^ {0,3}(#{1,6}) (.*)$/;
const RULE = /^ {0,3}([-*_])( *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +/;
const FORMULA = /^ *(\\\[|\$\$|\\begin\{[a-z*]+\}.*) *$/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[ |:-]+$/;

const indentOf = (line) => line.search(/[^ ]|$/);
const outdent = (line, most) => line.slice(Math.min(indentOf(line), most));
const isBlank = (line) => line.trim() === "";
const cellsOf = (line) => line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/);
const unpiped = (cell) => cell.trim().replaceAll("\\|", "|");
const sideOf = (rule = "") => (/:-+:/.test(rule) ? "center" : /-:/.test(rule) ? "right" : "");

class BlockReader {
  constructor(lines, depth) {
    this.lines = lines;
    this.depth = depth;
    this.at = 0;
  }

  get line() {
    return this.lines[this.at];
  }

  takeWhile(test) {
    const first = this.at;
    while (this.at < this.lines.length && test(this.line)) this.at++;
    return this.lines.slice(first, this.at);
  }

  blocks() {
    const nodes = [];
    for (this.takeWhile(isBlank); this.at < this.lines.length; this.takeWhile(isBlank)) {
      nodes.push((this.opener() ?? this.paragraph).call(this));
    }
    return nodes;
  }

  /** The method for the block that the present line opens, unless that is a paragraph. */
  opener() {
    if (this.depth > MAX_DEPTH) return null;
    if (FENCE.test(this.line)) return this.code;
    if (FORMULA.test(this.line)) return this.formula;
    if (HEADING.test(this.line)) return this.heading;
    if (RULE.test(this.line)) return this.rule;
    if (QUOTE.test(this.line)) return this.quote;
    if (ITEM.test(this.line)) return this.list;
    const heads = this.line.includes("|") && TABLE_RULE.test(this.lines[this.at + 1] ?? "");
    return heads ? this.table : null;
  }

  nested(lines) {
    return new BlockReader(lines, this.depth + 1).blocks();
  }

  paragraph() {
    const lines = this.takeWhile((line) => !isBlank(line) && !this.opener());
    return element("p", { dir: "auto" }, inline(lines.join("\n")));
  }

  code() {
    const [, indent, fence, info] = FENCE.exec(this.lines[this.at++]);
    const closing = new RegExp(`^ *${fence[0]}{${fence.length},}\\s*$`);
    const lines = this.takeWhile((line) => !closing.test(line));
    this.at++;
    const text = lines.map((line) => outdent(line, indent.length)).join("\n");
    const language = info.trim().split(" ")[0].toLowerCase();
    return element(
      "figure",
      { class: "code" },
      element("figcaption", {}, element("span", {}, language), copyButton(text)),
      element("pre", {}, element("code", {}, highlight(text, language))),
    );
  }

  /** Its lines stay as written, though they may look like items or rules. */
  formula() {
    const first = this.lines[this.at++];
    const opening = first.trim();
    const end = { "\\[": "\\]", $$: "$$" }[opening] ?? `\\end${/\{.*?\}/.exec(opening)}`;
    const isWhole = opening !== end && opening.includes(end);
    const lines = isWhole ? [] : this.takeWhile((line) => !line.includes(end));
    const last = isWhole ? [] : this.lines.slice(this.at, ++this.at);
    return element("p", {}, [first, ...lines, ...last].join("\n"));
  }

  /** The page's own headings take the first two levels. */
  heading() {
    const [, marks, text] = HEADING.exec(this.lines[this.at++]);
    return element(`h${Math.min(marks.length + 2, 6)}`, { dir: "auto" }, inline(text));
  }

  rule() {
    this.at++;
    return element("hr");
  }

  quote() {
    const lines = this.takeWhile((line) => QUOTE.test(line));
    return element("blockquote", {}, this.nested(lines.map((line) => line.replace(QUOTE, ""))));
  }

  list() {
    const numberOf = (line) => parseInt(line, 10);
    const start = numberOf(this.line);
    const list = Number.isNaN(start) ? element("ul") : element("ol", { start });
    const goesOn = (line) =>
      ITEM.test(line) && !RULE.test(line) && Number.isNaN(numberOf(line)) === Number.isNaN(start);
    while (goesOn(this.line ?? "")) {
      const first = this.lines[this.at++];
      const [marker, indent] = ITEM.exec(first);
      const rest = this.takeWhile((line) => isBlank(line) || indentOf(line) > indent.length + 1);
      const inner = rest.map((line) => outdent(line, marker.length));
      list.append(element("li", {}, this.nested([first.slice(marker.length), ...inner])));
    }
    return list;
  }

  table() {
    const [head, rule, ...rows] = this.takeWhile((line) => line.includes("|")).map(cellsOf);
    const cell = (tag, text, i) => element(tag, { class: sideOf(rule[i]) }, inline(unpiped(text)));
    const row = (tag, cells) => element("tr", {}, cells.map((text, i) => cell(tag, text, i)));
    const body = element("tbody", {}, rows.map((cells) => row("td", cells)));
    const table = element("table", {}, element("thead", {}, row("th", head)), body);
    return element("div", { class: "table" }, table);
  }
}

/** Blocks that have not changed stay in place, so a selection survives while a reply streams. */
export function renderMarkdown(container, text) {
  const blocks = new BlockReader(text.split(/\r?\n/), 0).blocks();
  const shown = [...container.children];
  blocks.forEach((block, i) => {
    if (!shown[i]) container.append(block);
    else if (!shown[i].isEqualNode(block)) shown[i].replaceWith(block);
  });
  for (const stale of shown.slice(blocks.length)) stale.remove();
}
