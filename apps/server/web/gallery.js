// The pictures that have been drawn. They are kept in a database of their own, so that the chats'
// keeps its version.

import { database, settled } from "./database.js";
import { button, byId, element, notify } from "./dom.js";

const PAGE_LENGTH = 24;

const transact = database("minnow-pictures", 1, {
  pictures: { keyPath: "id", autoIncrement: true },
});

function toFile(dataUrl, name) {
  const [, type, base64] = dataUrl.split(/^data:|;base64,/);
  return new File([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))], name, { type });
}

export class Gallery {
  #onEdit;
  #older = []; // The ids of stored pictures that are not shown yet, the latest first.

  /** `onEdit` is given the file of a picture that is to be worked on. */
  constructor(onEdit) {
    this.#onEdit = onEdit;
    byId("older-pictures").addEventListener("click", () => this.#showOlder());
    transact("readonly", (pictures) => settled(pictures.getAllKeys())).then(
      (ids) => {
        this.#older = ids.reverse();
        return this.#showOlder();
      },
      () => {}, // A browser that stores nothing is reported when there is something to store.
    );
  }

  /** `picture` is {src, prompt, size, seed, seconds}, where `src` is a data: URL. */
  async add(picture) {
    try {
      picture.id = await transact("readwrite", (pictures) => settled(pictures.add(picture)));
    } catch {
      notify("This browser could not store the picture. Download it to keep it.");
    }
    byId("gallery").prepend(this.#figure(picture));
  }

  async #showOlder() {
    const ids = this.#older.splice(0, PAGE_LENGTH);
    byId("older-pictures").hidden = this.#older.length === 0;
    const read = (pictures) => Promise.all(ids.map((id) => settled(pictures.get(id))));
    // Another tab may have deleted some.
    const stored = (await transact("readonly", read)).filter(Boolean);
    byId("gallery").append(...stored.map((picture) => this.#figure(picture)));
  }

  #figure({ id, src, prompt, size, seed, seconds }) {
    const name = `minnow-${seed}.png`;
    const remove = async () => {
      if (id !== undefined) await transact("readwrite", (pictures) => pictures.delete(id));
      figure.remove();
      byId("image-prompt").focus({ preventScroll: true });
    };
    const caption = element(
      "figcaption",
      {},
      element("div", { dir: "auto" }, prompt),
      `${size.replace("x", " × ")} · seed ${seed} · ${seconds.toFixed(1)} s · `,
      element("a", { href: src, download: name }, "Download"),
      button("Edit", () => this.#onEdit(toFile(src, name))),
      button("Delete", () => remove().catch((error) => notify(error.message))),
    );
    const figure = element("figure", {}, element("img", { src, alt: prompt }), caption);
    return figure;
  }
}
