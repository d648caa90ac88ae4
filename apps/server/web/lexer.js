// Markdown as tokens, from the lexer of marked. The build embeds that from the system's package.
//
// It is adapted to what models write. HTML and backslashes stay as written, and a formula holds no
// marks, so "**Area:** \(a_1 * b_1\) <b>" is a strong token, a formula and plain text.

import "./marked.umd.min.js";

const { Lexer, Tokenizer } = globalThis.marked;

// These bound the work on a text that is full of unclosed or nested marks.
const MAX_DEPTH = 12;
const MAX_SPAN = 2500;
const MAX_EMPHASIS = 1000;

// marked turns tabs into spaces even in code, so they pass through it as another white space.
const TAB = "\v";
export const withTabs = (text) => text.replaceAll(TAB, "\t");

const anyOf = (...parts) => parts.map((part) => part.source).join("|");

const FORMULA = anyOf(
  /\\\([^]{1,1000}?\\\)|\\\[[^]{1,2000}?\\\]|(?<!\$)\$\$(?!\$)[^]{1,2000}?\$\$(?!\$)/,
  /(?<![\w$])\$(?![\s$])(?:\\\$|[^$`\n]){0,500}(?:[^\s$*(`\\]|\^\*)\$(?![\w${(])/,
  /(?<![\w$]|\d )\$ [^$`\n]{1,500} \$(?![\w${(]| \d+\b(?! *[a-z]))/,
);
const LITERAL = anyOf(
  /\\{1,100}[*_~`[$]?/, // No mark after a backslash opens a span.
  /__\w{1,100}__(?=\(|\.\w)/, // Python's names, as in __init__.py.
);
const FORMULA_HERE = new RegExp(FORMULA, "y");
const LITERAL_HERE = new RegExp(LITERAL, "y");
const HOLDS_NO_MARKS = new RegExp(`${FORMULA}|${LITERAL}|\`[^\`]+\``, "g");
const FORMULA_LINE = /\n *((\\\[|\$\$) *|(\\\[|\$\$)? *\\begin\{[a-zA-Z*]+\}.*)\n/;

const countCells = (line) => line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/).length;

/** Whether what has a formula's marks is rather prices, a shell's variables or a citation. */
function onlyLooksLikeFormula(raw) {
  if (/^\\\[[\da-zA-Z][\da-zA-Z ,]*\\\]$/.test(raw)) return true;
  const inside = raw.replace(/^\$+|\$+$/g, "");
  if (!raw.startsWith("$") || /[\\^_=]/.test(inside)) return false;
  const hasWord = /(^|[\s*])[a-zA-Z]{2,}([\s*.,]|$)|[^\0-\x7f]{2}/.test(inside);
  return /\S[-–/:,;] ?$/.test(inside) || (/^[\d\s]/.test(inside) && hasWord);
}

function verbatim(source, tokens) {
  if (!/^[\\$_]/.test(source)) return null;
  const before = (tokens.at(-1)?.raw ?? "").slice(-2);
  const here = (pattern) => {
    pattern.lastIndex = before.length;
    return pattern.exec(before + source.slice(0, MAX_SPAN))?.[0];
  };
  const raw = here(FORMULA_HERE);
  if (raw && !onlyLooksLikeFormula(raw)) {
    const mark = /^\$[^$]/.test(raw) ? 1 : 2;
    const isDisplayed = /^(\$\$|\\\[)/.test(raw);
    return { type: "formula", raw, tex: withTabs(raw.slice(mark, -mark)), isDisplayed };
  }
  const literal = here(LITERAL_HERE);
  return literal && { type: "verbatim", raw: literal };
}

/** A formula on lines of its own, which may look like items or rules. Unfinished, it has no `tex`. */
function formula(source) {
  const [first] = source.split("\n", 1);
  if (!FORMULA_LINE.test(`\n${first}\n`)) return null;
  const start = first.search(/\S/);
  const mark = { "\\[": "\\]", $$: "$$" }[first.slice(start, start + 2)];
  const end = mark ?? `\\end${/\{.*?\}/.exec(first)}`;
  const closing = source.indexOf(end, start + 2);
  if (closing < 0) return { type: "formula", raw: source };
  const raw = source.slice(0, closing + end.length);
  const tex = withTabs(mark ? source.slice(start + 2, closing) : raw);
  return { type: "formula", raw, tex, isDisplayed: true };
}

/** Where a formula breaks into a paragraph. `source` lacks the paragraph's first character. */
function formulaStart(source) {
  const start = source.search(FORMULA_LINE);
  const marks = source.slice(0, Math.max(start, 0)).match(/\$\$|^\$(?![^$]*\$(?!\$))/g) ?? [];
  return marks.length % 2 === 0 ? start : -1; // The line may close one that began within the text.
}

const extensions = {
  block: [formula],
  startBlock: [formulaStart],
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
