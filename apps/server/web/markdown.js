// Markdown's tokens as DOM nodes. Unfinished text, such as an open code fence, renders too.

import { copyButton, element } from "./dom.js";
import { highlight } from "./highlight.js";
import { lex, withTabs } from "./lexer.js";
import { mathOf } from "./math.js";

/** Only an absolute web or mail address is live. */
function link({ raw, href, tokens }) {
  const isLabelled = /^!?\[/.test(raw);
  const target = isLabelled ? href : raw.replace(/^<(.*)>$/, "$1");
  if (!/^(https?:\/\/|mailto:)/i.test(target)) return withTabs(raw);
  const attributes = { href: target, title: target, target: "_blank", rel: "noopener noreferrer" };
  return element("a", attributes, isLabelled && tokens.length > 0 ? spans(tokens) : target);
}

/** Null if it is unfinished or cannot be read, and so must stay as written. */
function formula({ tex, isDisplayed }) {
  const math = tex && mathOf(tex, isDisplayed);
  return math && element("span", { class: isDisplayed ? "math displayed" : "math" }, math);
}

function span(token) {
  switch (token.type) {
    case "strong":
    case "em":
    case "del":
      return element(token.type, {}, spans(token.tokens));
    case "codespan":
      return element("code", {}, withTabs(token.raw).replace(/^(`+)( ?)([^]+)\2\1$/, "$3"));
    case "link":
      return link(token);
    case "formula":
      return formula(token) || withTabs(token.raw);
    default:
      return withTabs(token.raw);
  }
}

const spans = (tokens) => tokens.map(span);

function code(token) {
  const text = withTabs(token.text);
  const language = (token.lang ?? "").split(/\s/)[0].toLowerCase();
  return element(
    "figure",
    { class: "code" },
    element("figcaption", {}, element("span", {}, language), copyButton(text)),
    element("pre", {}, element("code", {}, highlight(text, language))),
  );
}

function item({ task, checked, tokens }) {
  const node = element("li", {}, blocks(tokens));
  if (task) (node.querySelector(":scope > p") ?? node).prepend(checked ? "☑ " : "☐ ");
  return node;
}

function table({ header, align, rows }) {
  const cell = (tag, { tokens }, i) => element(tag, { class: align[i] ?? "" }, spans(tokens));
  const row = (tag, cells) => element("tr", {}, cells.map((one, i) => cell(tag, one, i)));
  const head = element("thead", {}, row("th", header));
  const body = element("tbody", {}, rows.map((cells) => row("td", cells)));
  return element("div", { class: "table" }, element("table", {}, head, body));
}

function block(token) {
  switch (token.type) {
    case "paragraph":
    case "text":
      return element("p", { dir: "auto" }, spans(token.tokens));
    case "heading": // The page's own headings take the first two levels.
      return element(`h${Math.min(token.depth + 2, 6)}`, { dir: "auto" }, spans(token.tokens));
    case "hr":
      return element("hr");
    case "blockquote":
      return element("blockquote", {}, blocks(token.tokens));
    case "list":
      return token.ordered
        ? element("ol", { start: token.start }, token.items.map(item))
        : element("ul", {}, token.items.map(item));
    case "code":
      return (token.lang === "math" && formula({ tex: token.text, isDisplayed: true })) || code(token);
    case "formula":
      return element("p", {}, formula(token) || withTabs(token.raw).trim());
    case "table":
      return table(token);
    default:
      return element("p", {}, withTabs(token.raw).trim());
  }
}

const blocks = (tokens) => tokens.filter(({ type }) => type !== "space").map(block);

/** Blocks that have not changed stay in place, so a selection survives while a reply streams. */
export function renderMarkdown(container, text) {
  const fresh = blocks(lex(text));
  const shown = [...container.children];
  fresh.forEach((node, i) => {
    if (!shown[i]) container.append(node);
    else if (!shown[i].isEqualNode(node)) shown[i].replaceWith(node);
  });
  for (const stale of shown.slice(fresh.length)) stale.remove();
}
