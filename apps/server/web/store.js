// Chats in IndexedDB, which has room for photos. `chats` has {id, title, updated, revision}, and
// may have `model` and `isNamed`, so that listing reads no photo; `messages` has each chat's array
// under the same id.

import { database, settled } from "./database.js";

const transact = database("minnow", 1, { chats: { keyPath: "id" }, messages: {} });

const newId = () => crypto.getRandomValues(new Uint32Array(2)).join("-");

export const newChat = () => ({ id: newId(), title: "", revision: 0, messages: [] });

/** The latest comes first. */
export async function listChats() {
  const entries = await transact("readonly", (chats) => settled(chats.getAll()));
  return entries.sort((a, b) => b.updated - a.updated);
}

/** Undefined if there is none. */
export function loadChat(id) {
  return transact("readonly", async (chats, messages) => {
    const entry = await settled(chats.get(id));
    return entry && { ...entry, messages: await settled(messages.get(id)) };
  });
}

/** If another tab has changed the chat meanwhile, this one gets a new id, so that both are kept. */
export function saveChat(chat) {
  return transact("readwrite", async (chats, messages) => {
    const stored = await settled(chats.get(chat.id));
    if (stored?.isNamed) Object.assign(chat, { title: stored.title, isNamed: true });
    if (stored && stored.revision !== chat.revision) chat.id = newId();
    chat.revision = newId();
    const { messages: all, ...entry } = chat;
    chats.put({ ...entry, updated: Date.now() });
    messages.put(all, chat.id);
  });
}

/** Changes the entry of a chat, if it is stored. It keeps its revision and its place in the list. */
export function amendChat(id, changes) {
  return transact("readwrite", async (chats) => {
    const stored = await settled(chats.get(id));
    if (stored) chats.put({ ...stored, ...changes });
  });
}

export function deleteChat(id) {
  return transact("readwrite", (chats, messages) => {
    chats.delete(id);
    messages.delete(id);
  });
}
