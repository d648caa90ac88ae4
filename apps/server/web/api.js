// Requests to the server. URLs are relative, so that the page works behind a path prefix.

import { openSettings, settings } from "./settings.js";

function toForm(body) {
  const form = new FormData();
  for (const [name, value] of Object.entries(body)) {
    for (const item of [value ?? []].flat()) form.append(name, item);
  }
  return form;
}

/** A body that has files goes as a form, and any other as JSON. */
async function request(path, { body, signal } = {}) {
  const hasFiles = body && Object.values(body).flat().some((value) => value instanceof Blob);
  const headers = body && !hasFiles ? { "Content-Type": "application/json" } : {};
  if (settings.key) headers.Authorization = `Bearer ${settings.key}`;
  const encoded = hasFiles ? toForm(body) : JSON.stringify(body);
  const options = { method: body ? "POST" : "GET", headers, body: encoded, signal };
  const response = await fetch(`v1/${path}`, options).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401) openSettings({ needsKey: true });
  const reply = await response.json().catch(() => null);
  throw new Error(reply?.error?.message ?? `The server answered with status ${response.status}.`);
}

export async function listModels() {
  return (await (await request("models")).json()).data;
}

/** Yields the JSON of each server-sent event. Whatever an abort throws, check the signal. */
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
      if (!line.startsWith("data:") || line.slice(5).trim() === "[DONE]") continue;
      const event = JSON.parse(line.slice(5));
      if (event.error) throw new Error(event.error.message);
      yield event;
    }
  }
}

export const CONNECTION_LOST = "The connection to the server was lost.";
