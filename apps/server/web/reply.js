// Asks the server for one reply.

import { CONNECTION_LOST, streamEvents } from "./api.js";
import { settings } from "./settings.js";

function wireMessage({ role, text, photos = [] }) {
  if (photos.length === 0) return { role, content: text };
  const parts = photos.map((url) => ({ type: "image_url", image_url: { url } }));
  return { role, content: text ? [...parts, { type: "text", text }] : parts };
}

/** A question that got no answer joins the next, since some templates insist on taking turns. */
function turnsOf(messages) {
  const turns = [];
  for (const message of messages) {
    if (message.role === "assistant" && !message.text) continue;
    if (turns.at(-1)?.role !== message.role) {
      turns.push(message);
      continue;
    }
    const { role, text, photos } = turns.pop();
    const joined = `${text}\n\n${message.text}`.trim();
    turns.push({ role, text: joined, photos: [...photos, ...message.photos] });
  }
  return turns;
}

function requestBody(model, messages) {
  const system = settings.system ? [{ role: "system", text: settings.system }] : [];
  const number = (text) => (text === "" ? undefined : Number(text));
  return {
    model,
    messages: [...system, ...turnsOf(messages)].map(wireMessage),
    temperature: number(settings.temperature),
    max_tokens: number(settings.maxTokens),
    chat_template_kwargs: { enable_thinking: Boolean(settings.thinking) },
    stream_options: { include_usage: true },
  };
}

/** Fills `reply` as the answer to `messages` streams in. A fault becomes its `error`. */
export async function streamReply({ model, messages, reply, signal, onChange }) {
  const body = requestBody(model, messages);
  let ending = null;
  try {
    for await (const chunk of streamEvents("chat/completions", body, signal)) {
      const choice = chunk.choices?.[0];
      reply.text += choice?.delta?.content ?? "";
      reply.reasoning += choice?.delta?.reasoning_content ?? "";
      ending ??= choice?.finish_reason;
      Object.assign(reply.stats, chunk.minnow);
      if (chunk.usage) reply.stats.tokens = chunk.usage.completion_tokens;
      onChange();
    }
    if (!ending) throw new Error(CONNECTION_LOST);
    reply.ending = ending;
  } catch (error) {
    if (!signal.aborted) Object.assign(reply, { ending: "failed", error: error.message });
  }
}
