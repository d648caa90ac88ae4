// A chat as a file to keep.

import { framed } from "./documents.js";
import { element } from "./dom.js";
import { turnsOf, withReasoning } from "./reply.js";

const URL_LIFE_MS = 60_000;

function section({ role, model, text, reasoning, photos = [], documents = [] }) {
  return [
    `## ${role === "user" ? "You" : (model ?? "Reply")}`,
    reasoning && `<details><summary>Reasoning</summary>\n\n${reasoning.trim()}\n\n</details>`,
    ...photos.map((url) => `![Photo](${url})`),
    ...documents.map(framed),
    text,
  ];
}

function download(title, extension, type, text) {
  // These are the characters that some system refuses in a file's name.
  const stem = title.replace(/[\\/:*?"<>|\p{Cc}]/gu, " ").replace(/\s+/g, " ");
  const name = `${stem.replace(/^[. ]+|[. ]+$/g, "") || "Chat"}.${extension}`;
  const href = URL.createObjectURL(new Blob([text], { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), URL_LIFE_MS);
}

export function exportMarkdown({ title, messages }) {
  const parts = [`# ${title}`, ...messages.flatMap(section)].filter(Boolean);
  download(title, "md", "text/markdown", `${parts.join("\n\n")}\n`);
}

/** In the form of the terminal's saved chats, so that `minnow run` can go on from it. */
export function exportJson({ title, messages }) {
  const saved = { format: "minnow-chat", version: 1, messages: turnsOf(messages).map(withReasoning) };
  download(title, "json", "application/json", `${JSON.stringify(saved, null, 2)}\n`);
}
