// Requests to the server. URLs are relative, so that the page works behind a path prefix.

import { openSettings, settings } from "./settings.js";

export const UNREACHABLE = "The server cannot be reached. Is “minnow serve” running?";
export const CONNECTION_LOST = "The connection to the server was lost.";

function toForm(body) {
  const form = new FormData();
  for (const [name, value] of Object.entries(body)) {
    for (const item of [value ?? []].flat()) form.append(name, item);
  }
  return form;
}

/** OpenAI's routes report a fault as {message, code}, and Ollama's as a text. */
const toError = (fault) => Object.assign(new Error(fault.message ?? fault), { code: fault.code });

/** A body that has files goes as a form, and any other as JSON. */
async function request(path, { body, signal, asksForKey = true } = {}) {
  const hasFiles = body && Object.values(body).flat().some((value) => value instanceof Blob);
  const headers = body && !hasFiles ? { "Content-Type": "application/json" } : {};
  if (settings.key) headers.Authorization = `Bearer ${settings.key}`;
  const encoded = hasFiles ? toForm(body) : JSON.stringify(body);
  const options = { method: body ? "POST" : "GET", headers, body: encoded, signal };
  const response = await fetch(path, options).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.ok) return response;
  if (response.status === 401 && asksForKey) openSettings({ needsKey: true });
  const reply = await response.json().catch(() => null);
  throw toError(reply?.error ?? `The server answered with status ${response.status}.`);
}

export const fetchJson = async (path, options) => (await request(path, options)).json();

/**
 * Yields the JSON of each server-sent event, or of each line where Ollama's routes send bare ones.
 * Whatever an abort throws, check the signal.
 */
export async function* streamEvents(path, body, signal) {
  const response = await request(path, { body: { ...body, stream: true }, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) {
      const data = line.replace(/^data: ?/, "");
      if (!data.startsWith("{")) continue;
      const event = JSON.parse(data);
      if (event.error) throw toError(event.error);
      yield event;
    }
  }
}
