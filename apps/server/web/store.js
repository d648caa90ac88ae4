// Chats in IndexedDB, which has room for photos. `chats` has {id, title, updated, revision}, so
// that listing reads no photo; `messages` has each chat's array under the same id.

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
    if (stored && stored.revision !== chat.revision) chat.id = newId();
    chat.revision = newId();
    chats.put({ id: chat.id, title: chat.title, updated: Date.now(), revision: chat.revision });
    messages.put(chat.messages, chat.id);
  });
}

export function deleteChat(id) {
  return transact("readwrite", (chats, messages) => {
    chats.delete(id);
    messages.delete(id);
  });
}
