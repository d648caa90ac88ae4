// The pictures that the next render is made from, and how it uses them. They are sent as they are,
// since the server turns and scales them.

import { Brush } from "./brush.js";
import { button, byId, element, notify, onDropOrPaste, onPick } from "./dom.js";
import { models } from "./models.js";

const SIDE_STEP = 32;
const ONLY_ONE = "This model has no vision tower, so it takes only one picture.";

/** References, and so any picture after the first, need a bundle that has a vision tower. */
const readsReferences = () => models.chosen("image")?.minnow.vision !== false;

/** Gives the form's size the picture's shape, at about the area that it has. */
function takeShape({ naturalWidth, naturalHeight }) {
  const fields = [byId("image-width"), byId("image-height")];
  const area = fields[0].valueAsNumber * fields[1].valueAsNumber || 512 * 512;
  const scale = Math.sqrt(area / (naturalWidth * naturalHeight)) / SIDE_STEP;
  for (const [axis, side] of [naturalWidth, naturalHeight].entries()) {
    fields[axis].value = Math.max(1, Math.round(side * scale)) * SIDE_STEP;
  }
}

export class Sources {
  #pictures = []; // Each is {file, image}.
  #brush = new Brush();
  #reading = Promise.resolve();

  constructor() {
    onPick(byId("add-source"), byId("source-files"), (files) => this.#add(files));
    onDropOrPaste(byId("image-panel"), (files) => this.#add(files));
    byId("source-use").addEventListener("change", () => this.#show());
    models.addEventListener("change", () => this.#offerUses());
  }

  /** Makes `file` the only picture. */
  replace(file) {
    for (const picture of this.#pictures) this.#remove(picture);
    this.#add([file]);
    byId("image-prompt").focus();
  }

  /** The fields of an edit, or null if there are no pictures. */
  async fields() {
    await this.#reading;
    if (this.#pictures.length === 0) return null;
    if (this.#pictures.length > 1 && !readsReferences()) throw new Error(ONLY_ONE);
    const fields = { "image[]": this.#pictures.map(({ file }) => file) };
    const use = byId("source-use").value;
    if (use === "start") fields.strength = byId("source-strength").value;
    if (use !== "paint") return fields;
    return { ...fields, mask: await this.#brush.mask(), keep_unmasked: true };
  }

  #add(files) {
    for (const file of files) this.#reading = this.#reading.then(() => this.#read(file));
  }

  #offerUses() {
    // Safari lists a hidden option all the same.
    const option = byId("use-as-reference");
    option.hidden = option.disabled = !readsReferences();
    byId("source-files").multiple = readsReferences();
    if (!option.disabled || !option.selected) return;
    byId("source-use").selectedIndex = 0;
    this.#show();
  }

  async #read(file) {
    if (this.#pictures.length > 0 && !readsReferences()) return notify(ONLY_ONE);
    const image = element("img", { alt: `Remove ${file.name}` });
    try {
      const reader = new FileReader();
      reader.readAsDataURL(file);
      await new Promise((resolve) => (reader.onloadend = resolve));
      image.src = reader.result ?? "data:,";
      await image.decode();
    } catch {
      return notify(`${file.name} is not a picture that this browser can read.`);
    }
    if (this.#pictures.length === 0) takeShape(image);
    this.#pictures.push({ file, image });
    this.#show();
  }

  #remove(picture) {
    const wasFirst = picture === this.#pictures[0];
    this.#pictures = this.#pictures.filter((other) => other !== picture);
    if (wasFirst && this.#pictures.length > 0) takeShape(this.#pictures[0].image);
    this.#show();
    byId("image-prompt").focus();
  }

  #show() {
    const thumbnail = (picture) => button(picture.image, () => this.#remove(picture));
    byId("sources").replaceChildren(...this.#pictures.map(thumbnail));
    const use = this.#pictures.length > 0 && byId("source-use").value;
    byId("source-options").hidden = !use;
    byId("source-strength").parentElement.hidden = use !== "start";
    byId("source-strength").disabled = use !== "start";
    for (const node of document.querySelectorAll(".for-mask")) node.hidden = use !== "paint";
    if (use) this.#brush.show(this.#pictures[0].image);
  }
}
