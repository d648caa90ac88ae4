// The models that the server offers, and which of each kind is chosen.

import { fetchJson } from "./api.js";
import { byId, element, replaceIfChanged } from "./dom.js";
import { remember, settings } from "./settings.js";

export const KINDS = ["chat", "image"];

/** A phone has room for little more than the owner, so that is shown only to tell two apart. */
function label(id, ids) {
  const bare = (name) => name.replace(/^[^/]*\//, "");
  return ids.some((other) => other !== id && bare(other) === bare(id)) ? id : bare(id);
}

/** It sends "change" when the list or a choice changes, and "pick" before that if the user chose. */
class Models extends EventTarget {
  #listing = null;
  #ofChat; // The model that the open chat was with.

  constructor() {
    super();
    for (const kind of KINDS) {
      byId(`${kind}-model`).addEventListener("change", ({ target }) => this.pick(target.value));
    }
  }

  /** Whether the server has answered yet. */
  get known() {
    return this.#listing !== null;
  }

  get canPull() {
    return Boolean(this.#listing?.minnow?.can_pull);
  }

  get all() {
    return this.#listing?.data ?? [];
  }

  named(id) {
    return this.all.find((model) => model.id === id);
  }

  /** Its entry in /v1/models; undefined if there is none of that kind. */
  chosen(kind) {
    return this.named(byId(`${kind}-model`).value);
  }

  /** `options` are those of a request. */
  async refresh(options) {
    this.#listing = await fetchJson("v1/models", options);
    this.#show();
  }

  /** Makes it the model of the open chat, or of pictures, and the default from now on. */
  pick(id) {
    const kind = this.named(id)?.minnow.kind;
    if (!KINDS.includes(kind)) return;
    remember({ [`${kind}Model`]: id });
    if (kind === "chat") this.#ofChat = id;
    this.dispatchEvent(new CustomEvent("pick", { detail: { kind, id } }));
    this.#show();
  }

  /** Chooses a chat's own model whenever it is offered. `id` is undefined if the chat has none. */
  follow(id) {
    this.#ofChat = id;
    this.#show();
  }

  #show() {
    for (const kind of KINDS) {
      const offered = this.all.filter((model) => model.minnow.kind === kind);
      const ids = offered.map((model) => model.id);
      const select = byId(`${kind}-model`);
      const loaded = offered.find((model) => model.minnow.loaded)?.id;
      const wishes = [this.#ofChat, settings[`${kind}Model`], select.value, loaded, ids[0]];
      replaceIfChanged(select, ids.map((id) => element("option", { value: id }, label(id, ids))));
      select.value = wishes.find((id) => ids.includes(id)) ?? "";
    }
    this.dispatchEvent(new Event("change"));
  }
}

export const models = new Models();

/** In tokens, for a prompt and its reply together; 0 if it is not known. */
export const contextOf = (model) => (model?.max_input_tokens > 0 ? model.max_input_tokens + 1 : 0);
