// The user's choices, kept in localStorage, and the dialog that edits them.

import { byId, notify, onSubmit } from "./dom.js";

const STORAGE_KEY = "minnow.settings.1";
const FIELDS = ["key", "system", "temperature", "maxTokens"];

function stored() {
  try {
    return JSON.parse(localStorage.getItem(STORAGE_KEY));
  } catch {
    return null; // Storage is switched off, or damaged.
  }
}

export const settings = { key: "", system: "", temperature: "", maxTokens: "", ...stored() };

export function remember(changes) {
  Object.assign(settings, changes);
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify({ ...stored(), ...changes }));
  } catch {
    notify("This browser will not keep the settings.");
  }
}

export function openSettings({ needsKey = false } = {}) {
  byId("key-hint").hidden = !needsKey;
  if (byId("settings").open) return;
  for (const name of FIELDS) byId("settings-form").elements[name].value = settings[name];
  byId("settings").showModal();
}

export function setUpSettings(onSaved) {
  const form = byId("settings-form");
  byId("open-settings").addEventListener("click", () => openSettings());
  onSubmit(form, () => {
    remember(Object.fromEntries(FIELDS.map((name) => [name, form.elements[name].value.trim()])));
    byId("settings").close();
    onSaved();
  });
}
