// Finds the chats that hold some words, whatever their case and accents.

import { loadChat } from "./store.js";

const EXCERPT_BEFORE = 16;
const EXCERPT_LENGTH = 80;

const fold = (text) =>
  text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").normalize().toLowerCase();

// By a chat's id: {revision, texts, folded}, with a text for each message. It holds no photo.
const index = new Map();

async function indexed({ id, revision }) {
  if (index.get(id)?.revision !== revision) {
    const texts = ((await loadChat(id))?.messages ?? []).map(({ text, documents = [] }) =>
      [text, ...documents.flatMap((document) => [document.name, document.text])].join("\n"),
    );
    index.set(id, { revision, texts, folded: texts.map(fold) });
  }
  return index.get(id);
}

/** Folding may change a text's length, but not its lines, so the place is found by its line. */
function excerpt(text, folded, word) {
  const before = folded.slice(0, folded.indexOf(word)).split("\n");
  const line = [...text.split("\n")[before.length - 1].normalize()];
  const start = Math.max(0, [...before.at(-1)].length - EXCERPT_BEFORE);
  return (start > 0 ? "…" : "") + line.slice(start, start + EXCERPT_LENGTH).join("");
}

/**
 * Those `entries` of the store that have every word of `query` in their title, messages or
 * documents. One whose messages have a word gains `hit`: {message, excerpt}, with the first's index.
 */
export async function searchChats(entries, query) {
  const words = fold(query).split(/\s+/).filter(Boolean);
  if (words.length === 0) {
    index.clear();
    return entries;
  }
  const found = [];
  for (const entry of entries) {
    const { texts, folded } = await indexed(entry);
    const isIn = (all) => (word) => all.some((text) => text.includes(word));
    if (!words.every(isIn([fold(entry.title), ...folded]))) continue;
    const word = words.find(isIn(folded));
    const message = folded.findIndex((text) => word && text.includes(word));
    const hit = word && { message, excerpt: excerpt(texts[message], folded[message], word) };
    found.push({ ...entry, hit });
  }
  return found;
}
