// Colours comments, strings, numbers and keywords, by rules that most languages share.

import { element } from "./dom.js";

const KEYWORDS = new Set(
  `and as async auto await bool break case catch class const continue def default defer do done
  elif else enum except export extends false False fi finally float fn for from func function if
  impl import in int interface is lambda let match mut namespace new nil None not null or package
  pass private pub public raise return static struct switch template then throw true True try type
  use using var void while with yield`.split(/\s+/),
);
const HASH_COMMENTS =
  /^(py|python3?|sh|bash|zsh|shell|ruby|rb|perl|r|ya?ml|toml|cmake|dockerfile)$/;
const SLASH_COMMENTS =
  /^(c|h|cpp|c\+\+|cs|csharp|java|kotlin|swift|go|rust|rs|php|jsx?|tsx?|javascript|typescript|json)$/;
const OTHER_TOKENS =
  /(?<string>"""[^]*?(?:"""|$)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n]){0,200}')|(?<number>\b\d[\w.]*)|\w+/;

/** Nodes and strings whose text is `code`. A language that is not known stays plain. */
export function highlight(code, language) {
  const hash = HASH_COMMENTS.test(language);
  if (!hash && !SLASH_COMMENTS.test(language)) return [code];
  const comment = hash ? /#.*/ : /\/\/.*|\/\*[^]*?(?:\*\/|$)/;
  const tokens = new RegExp(`(?<comment>${comment.source})|${OTHER_TOKENS.source}`, "g");
  const parts = [];
  let done = 0;
  for (const { 0: text, index, groups } of code.matchAll(tokens)) {
    const kind = KEYWORDS.has(text) ? "keyword" : Object.keys(groups).find((name) => groups[name]);
    if (!kind) continue;
    parts.push(code.slice(done, index), element("span", { class: kind }, text));
    done = index + text.length;
  }
  return [...parts, code.slice(done)];
}
