// The photos that will go with the next message.

import { button, byId, element, notify, onDropOrPaste, onPick } from "./dom.js";

const LONGEST_SIDE = 1536;

/** Upright, on white and no larger than a model can use, as a JPEG data: URL. */
async function prepare(file) {
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = element("canvas", { width, height });
  const context = canvas.getContext("2d");
  context.fillStyle = "#fff";
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  return canvas.toDataURL("image/jpeg", 0.92);
}

export class Attachments {
  #reading = Promise.resolve();

  constructor() {
    onPick(byId("attach"), byId("photo-files"), (files) => this.#add(files));
    onDropOrPaste(byId("chat-panel"), (files) => {
      if (byId("attach").hidden) notify("This model cannot see photos.");
      else this.#add(files);
    });
  }

  /** Their URLs, once all are read. They are then no longer attached. */
  async take() {
    await this.#reading;
    const urls = [...byId("attachments").querySelectorAll("img")].map((image) => image.src);
    byId("attachments").replaceChildren();
    return urls;
  }

  #add(files) {
    for (const file of files) this.#reading = this.#reading.then(() => this.#show(file));
  }

  async #show(file) {
    try {
      const image = element("img", { src: await prepare(file), alt: `Remove ${file.name}` });
      const thumbnail = button(image, () => {
        thumbnail.remove();
        byId("prompt").focus();
      });
      byId("attachments").append(thumbnail);
    } catch {
      notify(`${file.name} is not a picture that this browser can read.`);
    }
  }
}
