// The chat tab: the open chat and the composer.

import { Attachments } from "./attachments.js";
import { ChatList, cannotKeep } from "./chat_list.js";
import { actAsPrompt, byId, fitHeight, focusPrompt, notify, onSubmit, showBusy } from "./dom.js";
import { EndFollower } from "./follower.js";
import { ReplyView, isBlank, userView } from "./messages.js";
import { halfway, showMeter } from "./meter.js";
import { models } from "./models.js";
import { streamReply } from "./reply.js";
import { remember, settings } from "./settings.js";
import { amendChat, loadChat, newChat, saveChat } from "./store.js";

const REDRAW_MS = 50;
const SAVE_MS = 2000;

function titleOf({ text, documents = [] }) {
  const title = (text.trim() || documents[0]?.name || "Photo").replace(/\s+/g, " ");
  return [...title.slice(0, 120)].slice(0, 60).join("");
}

export class ChatTab {
  #chat = newChat();
  #attachments = new Attachments(() => this.#showState());
  #follower = new EndFollower(byId("scroller"), byId("messages"));
  #list = new ChatList({
    onPick: (id, message) => this.#pick(id, message),
    onDelete: (id) => id === this.#chat.id && this.#open(""),
  });
  #controller = null; // Of the reply in progress.
  #answered = Promise.resolve();
  #onOpen;

  /** `onOpen` is called when the user picks a chat. */
  constructor(onOpen) {
    this.#onOpen = onOpen;
    actAsPrompt(byId("prompt"));
    onSubmit(byId("composer"), () => this.#send());
    byId("prompt").addEventListener("input", () => this.#showState());
    byId("stop").addEventListener("click", () => this.stop());
    byId("make-room").addEventListener("click", () => this.#makeRoom());
    byId("new-chat").addEventListener("click", () => this.#pick(""));
    const thinking = byId("thinking");
    thinking.setAttribute("aria-pressed", Boolean(settings.thinking));
    thinking.addEventListener("click", () => {
      remember({ thinking: !settings.thinking });
      thinking.setAttribute("aria-pressed", settings.thinking);
    });
    models.addEventListener("change", () => this.#showState());
    models.addEventListener("pick", ({ detail }) => {
      if (detail.kind !== "chat") return;
      this.#chat.model = detail.id;
      amendChat(this.#chat.id, { model: detail.id }).catch(cannotKeep);
    });
    addEventListener("hashchange", () => this.#open(location.hash.slice(1)));
    this.#open(location.hash.slice(1));
  }

  /** Resolves when what has come so far is saved. */
  stop() {
    this.#controller?.abort();
    return this.#answered;
  }

  async #pick(id, message) {
    await this.#open(id);
    this.#onOpen();
    if (message !== undefined) this.#follower.show(byId("messages").children[message]);
    focusPrompt();
  }

  async #open(id) {
    await this.stop();
    this.#chat = (id && (await loadChat(id).catch(cannotKeep))) || newChat();
    models.follow(this.#chat.model);
    this.#draw();
    await this.#showList();
  }

  #showList() {
    const { id, messages } = this.#chat;
    history.replaceState(null, "", messages.length > 0 ? `#${id}` : location.pathname);
    return this.#list.show(id);
  }

  async #save() {
    if (!this.#chat.isNamed) this.#chat.title = titleOf(this.#chat.messages[0]);
    await saveChat(this.#chat).then(() => this.#showList(), cannotKeep);
  }

  #draw() {
    const { messages } = this.#chat;
    const views = messages.map((message, index) => {
      const node =
        message.role === "user"
          ? userView(message, (text) => this.#edit(index, text))
          : new ReplyView(message).finish(index === messages.length - 1 && this.#replyActions);
      node.classList.toggle("omitted", Boolean(message.omitted));
      return node;
    });
    byId("messages").replaceChildren(...views);
    this.#showState();
    this.#follower.toEnd();
  }

  /** Shows all that depends on both the chat and the choice of model. */
  #showState() {
    const { messages, model: own } = this.#chat;
    const model = models.chosen("chat");
    const hasNone = models.known && !model;
    byId("welcome").hidden = messages.length > 0 || hasNone;
    byId("no-chat-model").hidden = messages.length > 0 || !hasNone;
    byId("composer").hidden = hasNone;
    byId("add-photo").hidden = !model || model.minnow.vision === false;
    byId("thinking").hidden = !model || model.minnow.thinking === false;
    const isMissing = messages.length > 0 && (hasNone || (model && own && own !== model.id));
    byId("model-note").hidden = !isMissing;
    byId("model-note").textContent = model
      ? `This chat was with ${own}, which the server does not offer. ${model.id} will answer.`
      : "The server has no chat model to go on with.";
    showMeter(messages, this.#draft);
    if (this.#controller) byId("make-room").hidden = true;
  }

  get #draft() {
    return { role: "user", text: byId("prompt").value, ...this.#attachments.current };
  }

  get #replyActions() {
    const again = (continues) => () => {
      const { messages } = this.#chat;
      this.#answer(messages.slice(0, -1), { replaced: messages.at(-1), continues });
    };
    return { onRetry: again(false), onContinue: again(true) };
  }

  async #send() {
    if (this.#controller || !(await this.#attachments.settle())) return;
    const message = this.#draft;
    if (isBlank(message)) return;
    byId("prompt").value = "";
    fitHeight(byId("prompt"));
    this.#attachments.clear();
    this.#answer([...this.#chat.messages, message]);
  }

  #edit(index, text) {
    const { messages } = this.#chat;
    this.#answer([...messages.slice(0, index), { ...messages[index], text, omitted: false }]);
  }

  /** The older turns stay in the chat, but are no longer sent. */
  async #makeRoom() {
    const { messages } = this.#chat;
    for (const message of messages.slice(0, halfway(messages))) message.omitted = true;
    if (messages.at(-1).overflowed) return this.#replyActions.onRetry();
    this.#draw();
    focusPrompt();
    await this.#save();
  }

  /**
   * Makes `messages` and their reply the chat. If it `continues`, the reply begins as `replaced`,
   * which comes back if nothing new comes.
   */
  #answer(messages, { replaced, continues } = {}) {
    this.#answered = this.stop().then(async () => {
      this.#controller = new AbortController();
      notify("");
      focusPrompt();
      showBusy(true, byId("send"), byId("stop"));
      await this.#stream(messages, replaced, continues);
      this.#controller = null;
      showBusy(false, byId("send"), byId("stop"));
      this.#showState();
      models.refresh().catch(() => {}); // The reply has reported any fault.
    });
  }

  async #stream(messages, replaced, continues) {
    const model = models.chosen("chat");
    const { text = "", reasoning = "", stats = {} } = continues ? replaced : {};
    // A reply that is cut off by closing the page stays as "stopped".
    const reply = { role: "assistant", model: model?.id, text, reasoning, stats, ending: "stopped" };
    const view = new ReplyView(reply, { isLoading: model?.minnow.loaded === false });
    this.#chat.model = model?.id ?? this.#chat.model;
    models.follow(this.#chat.model);
    this.#chat.messages = [...messages];
    this.#draw();
    byId("messages").append(view.node);
    this.#chat.messages.push(reply);
    if (!replaced) await this.#save();

    let changed = false;
    const redraw = () => {
      if (!changed) return;
      changed = false;
      view.update();
      this.#showState();
    };
    const started = () => reply.text !== text || reply.reasoning !== reasoning;
    const keep = () => started() && this.#save();
    const timers = [setInterval(redraw, REDRAW_MS), setInterval(keep, SAVE_MS)];
    const { signal } = this.#controller;
    await streamReply({ messages, reply, signal, onChange: () => (changed = true) });
    timers.forEach(clearInterval);

    // A model may have nothing to add, which makes the reply whole.
    const restores = replaced?.text && !started() && !(continues && reply.ending === "stop");
    if (restores) this.#chat.messages = [...messages, replaced];
    await this.#save();
    if (restores) {
      this.#draw();
      notify(reply.error ?? "");
    } else {
      view.finish(this.#replyActions);
      byId("announcer").textContent = reply.text.slice(text.length);
    }
  }
}
