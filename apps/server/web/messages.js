// How messages look. The user's is {role, text, photos, documents}; the assistant's is
// {role, model, text, reasoning, ending, error, overflowed, stats}, where `ending` is a
// finish_reason, "stopped" or "failed". Either is `omitted` once it is no longer sent. A stored
// message may lack `documents` or `model`.

import { actAsPrompt, button, copyButton, element, fitHeight, onSubmit } from "./dom.js";
import { counted } from "./format.js";
import { renderMarkdown } from "./markdown.js";

export const isBlank = ({ text, photos, documents = [] }) =>
  !text.trim() && photos.length + documents.length === 0;

function documentView({ name, text }) {
  const summary = element("summary", { dir: "auto" }, name);
  return element("details", { class: "document" }, summary, element("pre", { tabindex: 0 }, text));
}

function editor(message, onSend, onCancel) {
  const field = element("textarea", { rows: 1, dir: "auto", "aria-label": "Edit message" });
  field.value = message.text;
  const send = element("button", { type: "submit", class: "primary" }, "Send again");
  const row = element("div", { class: "row" }, button("Cancel", onCancel), send);
  const form = element("form", { class: "card" }, field, row);
  actAsPrompt(field);
  onSubmit(form, () => isBlank({ ...message, text: field.value }) || onSend(field.value));
  form.addEventListener("keydown", (event) => event.key === "Escape" && onCancel());
  return { form, field };
}

/** `onEdit` gets the new text. */
export function userView(message, onEdit) {
  const photos = message.photos.map((src) => element("img", { src, alt: "Attached photo" }));
  const documents = (message.documents ?? []).map(documentView);
  const attached = [element("div", { class: "photos" }, photos), ...documents];
  const edit = button("Edit", () => {
    const { form, field } = editor(message, onEdit, () => {
      node.replaceChildren(...parts);
      edit.focus();
    });
    node.replaceChildren(...attached, form);
    fitHeight(field);
    field.focus();
  });
  const parts = [
    ...attached,
    message.text && element("div", { class: "bubble", dir: "auto" }, message.text),
    element("div", { class: "actions" }, edit),
  ].filter(Boolean);
  const node = element("article", { class: "message user", "aria-label": "You" }, parts);
  return node;
}

function summary({ stats = {}, ending }) {
  const accepted = Math.round((100 * stats.accepted) / stats.drafted);
  return [
    ending === "stopped" && "Stopped",
    ending === "length" && "Cut at the token limit",
    stats.tokens > 0 && counted(stats.tokens, "token"),
    stats.decode_tok_s > 0 && `${stats.decode_tok_s.toFixed(1)} tokens/s`,
    stats.prefill_s > 0 && `first in ${stats.prefill_s.toFixed(2)} s`,
    stats.drafted > 0 && `${accepted}% of ${stats.drafted} drafts accepted`,
  ]
    .filter(Boolean)
    .join(" · ");
}

export class ReplyView {
  #message;
  #thoughts = element("div", { class: "markdown" });
  #reasoning = element("details", { class: "reasoning" }, element("summary", {}, "Reasoning"));
  #answer = element("div", { class: "markdown" });
  #wasThinking = false;
  node = element("article", { class: "message assistant", "aria-label": "Reply" });

  /** `isLoading` says that the server must first load the model. */
  constructor(message, { isLoading = false } = {}) {
    this.#message = message;
    this.#answer.classList.toggle("loading", isLoading);
    this.#reasoning.append(this.#thoughts);
    this.node.append(this.#reasoning, this.#answer);
    this.node.setAttribute("aria-busy", "true");
    this.#draw();
  }

  /** Call it when the server has sent something. */
  update() {
    this.#answer.classList.remove("loading");
    this.#draw();
  }

  /** The reasoning is open while it is being written, unless the user closes it. */
  #draw() {
    const { reasoning, text } = this.#message;
    const thinking = Boolean(reasoning) && !text;
    if (thinking !== this.#wasThinking) this.#reasoning.open = this.#wasThinking = thinking;
    this.#reasoning.hidden = !reasoning;
    renderMarkdown(this.#thoughts, reasoning);
    renderMarkdown(this.#answer, text);
  }

  /** `hooks` is {onRetry, onContinue} for the last reply of a chat, and false for any other. */
  finish(hooks) {
    const { text, error, ending, model = "" } = this.#message;
    const isCut = text && ["length", "stopped", "failed"].includes(ending);
    this.update();
    this.node.removeAttribute("aria-busy");
    if (error) this.node.append(element("p", { class: "error", role: "alert" }, error));
    const stats = element("span", { class: "stats", title: model }, summary(this.#message));
    const actions = [
      text && copyButton(text),
      hooks && isCut && button("Continue", hooks.onContinue),
      hooks && button("Retry", hooks.onRetry),
      stats,
    ];
    this.node.append(element("div", { class: "actions" }, actions));
    return this.node;
  }
}
