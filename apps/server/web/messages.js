// How messages look. The user's is {role, text, photos}; the assistant's is
// {role, text, reasoning, ending, error, stats}, where `ending` is a finish_reason or "stopped".

import { actAsPrompt, button, copyButton, element, fitHeight, onSubmit } from "./dom.js";
import { renderMarkdown } from "./markdown.js";

function editor(message, onSend, onCancel) {
  const field = element("textarea", { rows: 1, dir: "auto", "aria-label": "Edit message" });
  field.value = message.text;
  const send = element("button", { type: "submit", class: "primary" }, "Send again");
  const row = element("div", { class: "row" }, button("Cancel", onCancel), send);
  const form = element("form", { class: "card" }, field, row);
  actAsPrompt(field);
  onSubmit(form, () => (field.value.trim() || message.photos.length > 0) && onSend(field.value));
  form.addEventListener("keydown", (event) => event.key === "Escape" && onCancel());
  return { form, field };
}

/** `onEdit` gets the new text. */
export function userView(message, onEdit) {
  const photos = message.photos.map((src) => element("img", { src, alt: "Attached photo" }));
  const edit = button("Edit", () => {
    const { form, field } = editor(message, onEdit, () => {
      node.replaceChildren(...parts);
      edit.focus();
    });
    node.replaceChildren(parts[0], form);
    fitHeight(field);
    field.focus();
  });
  const parts = [
    element("div", { class: "photos" }, photos),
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
    stats.tokens > 0 && `${stats.tokens} ${stats.tokens === 1 ? "token" : "tokens"}`,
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

  constructor(message) {
    this.#message = message;
    this.#reasoning.append(this.#thoughts);
    this.node.append(this.#reasoning, this.#answer);
    this.node.setAttribute("aria-busy", "true");
    this.update();
  }

  /** The reasoning is open while it is being written, unless the user closes it. */
  update() {
    const { reasoning, text } = this.#message;
    const thinking = Boolean(reasoning) && !text;
    if (thinking !== this.#wasThinking) this.#reasoning.open = this.#wasThinking = thinking;
    this.#reasoning.hidden = !reasoning;
    renderMarkdown(this.#thoughts, reasoning);
    renderMarkdown(this.#answer, text);
  }

  /** `onRetry` is null if it may not be tried again. */
  finish(onRetry) {
    const { text, error } = this.#message;
    this.update();
    this.node.removeAttribute("aria-busy");
    if (error) this.node.append(element("p", { class: "error", role: "alert" }, error));
    const stats = element("span", { class: "stats" }, summary(this.#message));
    const actions = [text && copyButton(text), onRetry && button("Retry", onRetry), stats];
    this.node.append(element("div", { class: "actions" }, actions));
    return this.node;
  }
}
