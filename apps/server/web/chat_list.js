// The saved chats in the sidebar, and the dialog that renames, exports or deletes one.

import { button, byId, element, isTouchScreen, notify, onSubmit, replaceIfChanged } from "./dom.js";
import { exportJson, exportMarkdown } from "./export.js";
import { searchChats } from "./search.js";
import { amendChat, deleteChat, listChats, loadChat } from "./store.js";

export const cannotKeep = (error) =>
  notify(`Chats cannot be kept in this browser: ${error?.message}`);

export class ChatList {
  #hooks;
  #openId;
  #subject; // The entry that the dialog is about.
  #shown = Promise.resolve();

  /**
   * `onPick` gets a chat's id, and the index of the message that a search found. `onDelete` gets
   * an id, and is awaited before that chat is deleted.
   */
  constructor(hooks) {
    this.#hooks = hooks;
    byId("search").addEventListener("input", () => this.show());
    addEventListener("focus", () => this.show());
    onSubmit(byId("chat-form"), () => this.#rename().catch(cannotKeep));
    const actions = {
      "export-markdown": () => this.#export(exportMarkdown),
      "export-json": () => this.#export(exportJson),
      "delete-chat": () => this.#delete(),
    };
    for (const [id, act] of Object.entries(actions)) {
      byId(id).addEventListener("click", () => act().catch(cannotKeep));
    }
  }

  /** One listing runs at a time, so a slow search cannot replace a later one's result. */
  show(openId = this.#openId) {
    this.#openId = openId;
    this.#shown = this.#shown.then(() => this.#draw()).catch(cannotKeep);
    return this.#shown;
  }

  async #draw() {
    const query = byId("search").value;
    const entries = await searchChats(await listChats(), query);
    replaceIfChanged(byId("chat-list"), entries.map((entry) => this.#row(entry)));
    byId("no-match").hidden = entries.length > 0 || !query.trim();
  }

  #row({ id, title, hit }) {
    const label = [title, hit?.excerpt].map((text, line) =>
      text ? element(line === 0 ? "span" : "small", { dir: "auto" }, text) : null,
    );
    const attributes = { class: "quiet title", "aria-current": id === this.#openId };
    return element(
      "li",
      { "data-id": id, "data-hit": hit?.message ?? "" },
      button(label, () => this.#hooks.onPick(id, hit?.message), attributes),
      button("⋯", () => this.#ask({ id, title }), { "aria-label": `Options for ${title}` }),
    );
  }

  #ask(entry) {
    this.#subject = entry;
    byId("chat-name").value = entry.title;
    byId("chat-options").showModal();
    if (!isTouchScreen()) byId("chat-name").select();
  }

  async #rename() {
    const title = byId("chat-name").value.trim();
    byId("chat-options").close();
    if (!title || title === this.#subject.title) return;
    await amendChat(this.#subject.id, { title, isNamed: true });
    await this.show();
    document.querySelector(`#chat-list [data-id="${this.#subject.id}"] .title`)?.focus();
  }

  async #export(write) {
    const chat = await loadChat(this.#subject.id);
    if (chat) write(chat);
    else notify("This chat has been deleted in another tab.");
  }

  async #delete() {
    const { id, title } = this.#subject;
    if (!confirm(`Delete “${title}”?`)) return;
    byId("chat-options").close();
    await this.#hooks.onDelete(id);
    await deleteChat(id);
    await this.show();
    byId("new-chat").focus();
  }
}
