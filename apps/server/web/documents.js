// Text files that go with a message. A document is {name, text, tokens}; `tokens` may be missing.

const MOST_BYTES = 4 * 2 ** 20; // The server's limit on a prompt's text.

// Those that people try most. A PDF may hold nothing but ASCII.
const FOREIGN_FORMATS = [
  ["%PDF-", "a PDF"],
  ["PK\x03\x04", "an Office document or an archive"],
  ["{\\rtf", "an RTF document"],
];

/** Only a byte-order mark tells that a file is not UTF-8: nothing is guessed. */
function decode(name, bytes) {
  const head = String.fromCharCode(...bytes.subarray(0, 8));
  const [, format] = FOREIGN_FORMATS.find(([mark]) => head.startsWith(mark)) ?? [];
  if (format) throw new Error(`${name} is ${format}. Save it as plain text, or paste its text.`);
  const encoding = { "\xff\xfe": "utf-16le", "\xfe\xff": "utf-16be" }[head.slice(0, 2)] ?? "utf-8";
  if (new TextDecoder(encoding).decode(bytes).includes("\0")) {
    throw new Error(`${name} is binary, or text in an unknown encoding. Save text as UTF-8.`);
  }
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    const fault = `is not valid ${encoding.toUpperCase()}, and its encoding cannot be told`;
    throw new Error(`${name} ${fault}. Save it as UTF-8.`);
  }
}

/** Throws, with a message for the user, unless the file is text. */
export async function readDocument(file) {
  const { name } = file;
  if (file.size > MOST_BYTES) {
    throw new Error(`${name} is too large: a document may have ${MOST_BYTES / 2 ** 20} MiB.`);
  }
  const buffer = await file.arrayBuffer().catch(() => {
    throw new Error(`${name} cannot be read. Is it a folder?`);
  });
  const text = decode(name, new Uint8Array(buffer)).replace(/\r\n?/g, "\n");
  if (!text.trim()) throw new Error(`${name} is empty.`);
  return { name, text };
}

/** As a model reads it: in a fence that nothing in the file can close. */
export function framed({ name, text }) {
  const longest = (text.match(/`{3,}/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `File: ${name}\n${fence}\n${text}${text.endsWith("\n") ? "" : "\n"}${fence}`;
}

/** A message's documents, and then its own text. */
export const fullText = ({ text, documents = [] }) =>
  [...documents.map(framed), text].filter(Boolean).join("\n\n");
