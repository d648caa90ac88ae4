// How much of the model's context a chat takes. The server counts it with each reply; what has
// been added since is estimated, so that opening a chat or typing never loads a model.

import { byId } from "./dom.js";
import { counted } from "./format.js";
import { contextOf, models } from "./models.js";
import { settings } from "./settings.js";

const NEARLY_FULL = 0.8;
const BYTES_PER_TOKEN = 4;
const TOKENS_PER_TURN = 5; // Of the template's marks.
const TOKENS_PER_PHOTO = 500;

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const ofText = (text) => Math.ceil(new TextEncoder().encode(text).length / BYTES_PER_TOKEN);

function estimate({ text, photos = [], documents = [] }) {
  const files = sum(documents.map((document) => document.tokens ?? ofText(document.text)));
  const content = ofText(text) + files + photos.length * TOKENS_PER_PHOTO;
  return content > 0 ? content + TOKENS_PER_TURN : 0;
}

/** `draft` is the message that is being written. */
function tokensUsed(messages, draft, model) {
  const sent = messages.filter((message) => !message.omitted);
  // A count holds for its own model, and until earlier messages are left out.
  const last = sent.findLastIndex(
    (message, index) => message.model === model.id && message.stats?.context?.messages === index,
  );
  const known = last >= 0 ? sent[last].stats.context.tokens : ofText(settings.system);
  const added = sum([...sent.slice(last + 1), draft].map(estimate));
  return { tokens: known + added, isExact: last >= 0 && added === 0 };
}

/** The index before which to leave messages out, to halve the turns sent; 0 if there is only one. */
export function halfway(messages) {
  const turns = [...messages.keys()].filter((i) => messages[i].role === "user" && !messages[i].omitted);
  return turns.length < 2 ? 0 : turns[Math.floor(turns.length / 2)];
}

export function showMeter(messages, draft) {
  const model = models.chosen("chat");
  const context = contextOf(model);
  const isEmpty = messages.length === 0 && estimate(draft) === 0;
  byId("context").classList.toggle("idle", context === 0 || isEmpty);
  if (context === 0) return;
  const { tokens, isExact } = tokensUsed(messages, draft, model);
  const isTight = tokens >= NEARLY_FULL * context || Boolean(messages.at(-1)?.overflowed);
  byId("context").classList.toggle("tight", isTight);
  Object.assign(byId("context-meter"), { max: context, value: tokens });
  const share = `${tokens.toLocaleString("en")} of ${counted(context, "token")}`;
  byId("context-text").textContent = isExact ? share : `About ${share}`;
  byId("make-room").hidden = !isTight || halfway(messages) === 0;
}
