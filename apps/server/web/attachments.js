// The photos and documents that will go with the next message.

import { fetchJson } from "./api.js";
import { framed, readDocument } from "./documents.js";
import { button, byId, element, focusPrompt, notify, onDropOrPaste, onPick } from "./dom.js";
import { counted } from "./format.js";
import { contextOf, models } from "./models.js";
import { isPhoto, readPhoto } from "./photos.js";

/** Undefined if the server does not tell. Sending the message will then report why. */
async function countTokens(model, content) {
  const body = { model: model.id, content, parse_special: false };
  try {
    const { tokens } = await fetchJson("tokenize", { body });
    // Counting loads the model, which settles the length of its context.
    if (!model.minnow.loaded) await models.refresh();
    return tokens.length;
  } catch {
    return undefined;
  }
}

export class Attachments {
  #items = new Set(); // Each is {node, photo} or {node, document}.
  #reading = Promise.resolve();
  #refusals = []; // Since files were last added.
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    const add = (files) => this.#add(files);
    onPick(byId("add-photo"), byId("photo-files"), add);
    onPick(byId("add-document"), byId("document-files"), add);
    onDropOrPaste(byId("chat-panel"), add);
  }

  /** {photos, documents}, of those that have been read. */
  get current() {
    const all = (kind) => [...this.#items].map((item) => item[kind]).filter(Boolean);
    return { photos: all("photo"), documents: all("document") };
  }

  /** Waits until all are read. False if one is refused meanwhile, which the user has yet to see. */
  async settle() {
    const seen = this.#refusals.length;
    await this.#reading;
    return this.#refusals.length === seen;
  }

  clear() {
    for (const item of this.#items) this.#remove(item);
  }

  #add(files) {
    this.#refusals = [];
    notify("");
    for (const file of files) {
      this.#reading = this.#reading
        .then(() => (isPhoto(file) ? this.#addPhoto(file) : this.#addDocument(file)))
        .catch((error) => {
          this.#refusals.push(error.message);
          notify(this.#refusals.join("\n"));
        });
    }
  }

  async #addPhoto(file) {
    if (byId("add-photo").hidden) throw new Error(`${file.name}: this model cannot see photos.`);
    const photo = await readPhoto(file);
    this.#show({ photo }, element("img", { src: photo, alt: `Remove ${file.name}` }));
  }

  async #addDocument(file) {
    const document = await readDocument(file);
    const size = element("small", {}, "Counting tokens…");
    const label = [element("span", { dir: "auto" }, file.name), size];
    const attributes = { class: "file", "aria-label": `Remove ${file.name}` };
    const item = this.#show({ document }, label, attributes);
    const model = models.chosen("chat");
    const tokens = model && (await countTokens(model, framed(document)));
    const context = contextOf(models.named(model?.id));
    if (context > 0 && tokens >= context) {
      this.#remove(item);
      const sizes = `${counted(tokens, "token")}, and this model's context holds`;
      throw new Error(`${file.name} is too long: it has ${sizes} ${context.toLocaleString("en")}.`);
    }
    document.tokens = tokens;
    size.textContent = tokens ? counted(tokens, "token") : counted(file.size, "byte");
    this.#onChange();
  }

  #show(item, label, attributes) {
    const remove = () => {
      this.#remove(item);
      focusPrompt();
    };
    item.node = button(label, remove, attributes);
    this.#items.add(item);
    byId("attachments").append(item.node);
    return item;
  }

  #remove(item) {
    this.#items.delete(item);
    item.node.remove();
    this.#onChange();
  }
}
