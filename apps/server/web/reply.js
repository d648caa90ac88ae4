// Asks the server for one reply.

import { CONNECTION_LOST, streamEvents } from "./api.js";
import { fullText } from "./documents.js";
import { settings } from "./settings.js";

/** In OpenAI's form, with no reasoning. */
export function wireMessage(message) {
  const { role, photos = [] } = message;
  const text = fullText(message);
  if (photos.length === 0) return { role, content: text };
  const parts = photos.map((url) => ({ type: "image_url", image_url: { url } }));
  return { role, content: text ? [...parts, { type: "text", text }] : parts };
}

export const withReasoning = (message) => ({
  ...wireMessage(message),
  reasoning_content: message.reasoning || undefined,
});

/** A question that got no answer joins the next, since some templates insist on taking turns. */
export function turnsOf(messages) {
  const turns = [];
  for (const message of messages) {
    if (message.role === "assistant" && !message.text) continue;
    if (turns.at(-1)?.role !== message.role) {
      turns.push(message);
      continue;
    }
    const earlier = turns.pop();
    const text = `${fullText(earlier)}\n\n${fullText(message)}`.trim();
    turns.push({ role: earlier.role, text, photos: [...earlier.photos, ...message.photos] });
  }
  return turns;
}

function requestBody(messages, reply) {
  const system = settings.system ? [{ role: "system", text: settings.system }] : [];
  const number = (text) => (text === "" ? undefined : Number(text));
  const begun = reply.text ? [withReasoning(reply)] : [];
  return {
    model: reply.model,
    messages: [...[...system, ...turnsOf(messages)].map(wireMessage), ...begun],
    continue_final_message: begun.length > 0 || undefined,
    temperature: number(settings.temperature),
    max_tokens: number(settings.maxTokens),
    chat_template_kwargs: { enable_thinking: Boolean(settings.thinking) },
    stream_options: { include_usage: true },
  };
}

/**
 * Fills `reply` as its model's answer to `messages` streams in. One that has text is continued.
 * A fault becomes its `error`.
 */
export async function streamReply({ messages, reply, signal, onChange }) {
  const sent = messages.filter((message) => !message.omitted);
  const body = requestBody(sent, reply);
  const earlierTokens = reply.stats.tokens ?? 0;
  reply.stats = {};
  let ending = null;
  try {
    for await (const chunk of streamEvents("v1/chat/completions", body, signal)) {
      const choice = chunk.choices?.[0];
      reply.text += choice?.delta?.content ?? "";
      reply.reasoning += choice?.delta?.reasoning_content ?? "";
      ending ??= choice?.finish_reason;
      Object.assign(reply.stats, chunk.minnow);
      if (chunk.usage) {
        const { completion_tokens, total_tokens, completion_tokens_details } = chunk.usage;
        reply.stats.tokens = earlierTokens + completion_tokens;
        // The next prompt will not hold the reasoning.
        const tokens = total_tokens - completion_tokens_details.reasoning_tokens;
        reply.stats.context = { tokens, messages: sent.length };
      }
      onChange();
    }
    if (!ending) throw new Error(CONNECTION_LOST);
    reply.ending = ending;
  } catch (error) {
    if (signal.aborted) return;
    const overflowed = error.code === "context_length_exceeded";
    Object.assign(reply, { ending: "failed", error: error.message, overflowed });
  }
}
