// The chat tab: the open chat, the list of saved ones and the composer.

import {
  actAsPrompt,
  button,
  byId,
  element,
  fitHeight,
  notify,
  onSubmit,
  showBusy,
} from "./dom.js";
import { EndFollower } from "./follower.js";
import { ReplyView, userView } from "./messages.js";
import { Attachments } from "./photos.js";
import { streamReply } from "./reply.js";
import { remember, settings } from "./settings.js";
import { deleteChat, listChats, loadChat, newChat, saveChat } from "./store.js";

const REDRAW_MS = 50;
const SAVE_MS = 2000;

const cannotKeep = (error) => notify(`Chats cannot be kept in this browser: ${error?.message}`);

export class ChatTab {
  #chat = newChat();
  #attachments = new Attachments();
  #follower = new EndFollower(byId("scroller"), byId("messages"));
  #controller = null; // Of the reply in progress.
  #answered = Promise.resolve();
  #hooks;

  /** `onOpen` is called when the user picks a chat, and `onReply` after each reply. */
  constructor(hooks) {
    this.#hooks = hooks;
    actAsPrompt(byId("prompt"));
    onSubmit(byId("composer"), () => this.#send());
    byId("stop").addEventListener("click", () => this.stop());
    byId("new-chat").addEventListener("click", () => this.#pick(""));
    const thinking = byId("thinking");
    thinking.setAttribute("aria-pressed", Boolean(settings.thinking));
    thinking.addEventListener("click", () => {
      remember({ thinking: !settings.thinking });
      thinking.setAttribute("aria-pressed", settings.thinking);
    });
    addEventListener("focus", () => this.#list());
    addEventListener("hashchange", () => this.#open(location.hash.slice(1)));
    this.#open(location.hash.slice(1));
  }

  /** Resolves when what has come so far is saved. */
  stop() {
    this.#controller?.abort();
    return this.#answered;
  }

  async #pick(id) {
    await this.#open(id);
    this.#hooks.onOpen();
    byId("prompt").focus();
  }

  async #open(id) {
    await this.stop();
    this.#chat = (id && (await loadChat(id).catch(cannotKeep))) || newChat();
    this.#draw();
    await this.#list();
  }

  async #delete({ id, title }) {
    if (!confirm(`Delete “${title}”?`)) return;
    if (id === this.#chat.id) await this.#open("");
    await deleteChat(id).catch(cannotKeep);
    await this.#list();
    byId("new-chat").focus();
  }

  async #list() {
    const { id, messages } = this.#chat;
    history.replaceState(null, "", messages.length > 0 ? `#${id}` : location.pathname);
    const items = ((await listChats().catch(cannotKeep)) ?? []).map((entry) => {
      const current = entry.id === id;
      const attributes = { class: "quiet title", "data-id": entry.id, "aria-current": current };
      return element(
        "li",
        {},
        button(entry.title, () => this.#pick(entry.id), attributes),
        button("×", () => this.#delete(entry), { "aria-label": `Delete ${entry.title}` }),
      );
    });
    const list = element("ul", { id: "chat-list" }, items);
    if (!list.isEqualNode(byId("chat-list"))) byId("chat-list").replaceWith(list);
  }

  async #save() {
    const title = this.#chat.messages[0].text.trim().replace(/\s+/g, " ");
    this.#chat.title = [...title.slice(0, 120)].slice(0, 60).join("") || "Photo";
    await saveChat(this.#chat).then(() => this.#list(), cannotKeep);
  }

  #draw() {
    const { messages } = this.#chat;
    const views = messages.map((message, index) =>
      message.role === "user"
        ? userView(message, (text) => this.#edit(index, text))
        : new ReplyView(message).finish(index === messages.length - 1 ? () => this.#retry() : null),
    );
    byId("messages").replaceChildren(...views);
    byId("welcome").hidden = messages.length > 0;
    this.#follower.toEnd();
  }

  async #send() {
    if (this.#controller) return;
    const photos = await this.#attachments.take();
    const field = byId("prompt");
    const text = field.value;
    if (!text.trim() && photos.length === 0) return;
    field.value = "";
    fitHeight(field);
    this.#answer([...this.#chat.messages, { role: "user", text, photos }]);
  }

  #edit(index, text) {
    const { messages } = this.#chat;
    this.#answer([...messages.slice(0, index), { ...messages[index], text }]);
  }

  #retry() {
    this.#answer(this.#chat.messages.slice(0, -1), this.#chat.messages.at(-1));
  }

  /** Makes `messages` and their reply the chat. `replaced` comes back if no reply comes. */
  #answer(messages, replaced) {
    this.#answered = this.stop().then(async () => {
      this.#controller = new AbortController();
      notify("");
      byId("prompt").focus();
      showBusy(true, byId("send"), byId("stop"));
      await this.#stream(messages, replaced);
      this.#controller = null;
      showBusy(false, byId("send"), byId("stop"));
      this.#hooks.onReply();
    });
  }

  async #stream(messages, replaced) {
    // A reply that is cut off by closing the page stays as "stopped".
    const reply = { role: "assistant", text: "", reasoning: "", ending: "stopped", stats: {} };
    const view = new ReplyView(reply);
    this.#chat.messages = [...messages];
    this.#draw();
    byId("messages").append(view.node);
    this.#chat.messages.push(reply);
    if (!replaced) await this.#save();

    let changed = false;
    const redraw = () => {
      if (changed) view.update();
      changed = false;
    };
    const started = () => Boolean(reply.text || reply.reasoning);
    const keep = () => started() && this.#save();
    const timers = [setInterval(redraw, REDRAW_MS), setInterval(keep, SAVE_MS)];
    const { signal } = this.#controller;
    const model = byId("chat-model").value;
    await streamReply({ model, messages, reply, signal, onChange: () => (changed = true) });
    timers.forEach(clearInterval);

    const restores = replaced?.text && !started();
    if (restores) this.#chat.messages = [...messages, replaced];
    await this.#save();
    if (restores) {
      this.#draw();
      notify(reply.error ?? "");
    } else {
      view.finish(() => this.#retry());
      byId("announcer").textContent = reply.text;
    }
  }
}
