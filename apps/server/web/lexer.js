// Markdown as tokens, from the lexer of marked. The build embeds that from the system's package.
//
// It is adapted to what models write. HTML, backslashes and formulas stay as written, so
// "**Area:** \(a_1 * b_1\) <b>" is one strong token and then plain text.

import "./marked.umd.min.js";

const { Lexer, Tokenizer } = globalThis.marked;

// These bound the work on a text that is full of unclosed or nested marks.
const MAX_DEPTH = 12;
const MAX_SPAN = 2500;
const MAX_EMPHASIS = 1000;

// marked turns tabs into spaces even in code, so they pass through it as another white space.
const TAB = "\v";
export const withTabs = (text) => text.replaceAll(TAB, "\t");

const VERBATIM = [
  /\\\(.{1,1000}?\\\)|\\\[[^]{1,2000}?\\\]|\$\$[^]{1,2000}?\$\$/,
  /(?<![\w$])\$(?![\s$])[^$`\n]{0,500}[^\s$*(`]\$(?![\w$])/,
  /\\{1,100}[*_~`[$]?/, // No mark after a backslash opens a span.
  /__\w{1,100}__(?=\(|\.\w)/, // Python's names, as in __init__.py.
]
  .map((part) => part.source)
  .join("|");
const VERBATIM_HERE = new RegExp(VERBATIM, "y");
const HOLDS_NO_MARKS = new RegExp(`${VERBATIM}|\`[^\`]+\``, "g");
const FORMULA_LINE = /\n *(\\\[|\$\$|\\begin\{[a-z*]+\}.*) *\n/;

const countCells = (line) => line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/).length;

function verbatim(source, tokens) {
  if (!/^[\\$_]/.test(source)) return null;
  const before = tokens.at(-1)?.raw.at(-1) ?? " ";
  VERBATIM_HERE.lastIndex = 1;
  const found = VERBATIM_HERE.exec(before + source.slice(0, MAX_SPAN));
  return found && { type: "verbatim", raw: found[0] };
}

/** A formula on lines of its own, which may look like items or rules. It may be unfinished. */
function formula(source) {
  const [first] = source.split("\n", 1);
  if (!FORMULA_LINE.test(`\n${first}\n`)) return null;
  const opening = first.trim();
  const end = { "\\[": "\\]", $$: "$$" }[opening] ?? `\\end${/\{.*?\}/.exec(opening)}`;
  const closing = source.indexOf(end, first.indexOf(opening) + 2);
  const stop = closing < 0 ? -1 : source.indexOf("\n", closing);
  return { type: "formula", raw: stop < 0 ? source : source.slice(0, stop) };
}

const extensions = {
  block: [formula],
  startBlock: [(source) => source.search(FORMULA_LINE)],
  inline: [verbatim],
  startInline: [(source) => source.slice(0, MAX_SPAN).indexOf("$")],
};

class ReplyTokenizer extends Tokenizer {
  #depth = 0;

  #nested(read) {
    if (this.#depth >= MAX_DEPTH) return null;
    this.#depth++;
    const token = read();
    this.#depth--;
    return token;
  }

  // These stay text: HTML, links by reference, and a line that a rule follows.
  html() {}
  tag() {}
  def() {}
  reflink() {}
  lheading() {}

  blockquote(source) {
    return this.#nested(() => super.blockquote(source));
  }

  list(source) {
    return this.#nested(() => super.list(source));
  }

  /** It ends at a line with no bar. One with a row that is too wide stays text, to lose no cell. */
  table(source) {
    const [lines] = /^(.*\|.*(\n|$))*/.exec(source);
    const token = super.table(lines);
    const fits = (line) => countCells(line) <= token.header.length;
    return token && token.raw.split("\n").every(fits) && token;
  }

  /** No span opens within a word or a sum, as in 2**3, and none closes within code or a formula. */
  emStrong(source, _masked, before = "") {
    if (!/^[*_]/.test(source) || /[a-zA-Z\d)*]/.test(before)) return null;
    const span = source.slice(0, MAX_EMPHASIS);
    const masked = span.replace(HOLDS_NO_MARKS, (text) => "a".repeat(text.length));
    return this.#nested(() => super.emStrong(span, masked, before));
  }

  /** A single tilde is text, as in 3~5. */
  del(source) {
    return source.startsWith("~~") && this.#nested(() => super.del(source.slice(0, MAX_SPAN)));
  }

  /** A picture is only a link, so nothing is fetched. */
  link(source) {
    const mark = source.startsWith("![") ? "!" : "";
    const token = this.#nested(() => super.link(source.slice(mark.length, MAX_SPAN)));
    return token && { ...token, raw: mark + token.raw };
  }
}

/** Only a token's `raw`, and the `text` of a block of code, are free of HTML's escapes. */
export function lex(text) {
  const options = { gfm: true, extensions, tokenizer: new ReplyTokenizer() };
  // marked reads an open code fence only if its last line is ended.
  return new Lexer(options).lex(`${text.replaceAll("\t", TAB).trimEnd()}\n`);
}
