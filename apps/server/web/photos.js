// The photos that will go with the next message.

import { button, byId, element, notify } from "./dom.js";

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
    const picker = byId("photo-files");
    byId("attach").addEventListener("click", () => picker.click());
    picker.addEventListener("change", () => {
      this.#add(picker.files);
      picker.value = "";
    });
    const panel = byId("chat-panel");
    panel.addEventListener("dragover", (event) => event.preventDefault());
    panel.addEventListener("drop", (event) => this.#receive(event, event.dataTransfer));
    panel.addEventListener("paste", (event) => {
      // Office programs put a picture of the text beside the text.
      if (event.clipboardData.types.includes("text/plain")) return;
      this.#receive(event, event.clipboardData);
    });
  }

  /** Their URLs, once all are read. They are then no longer attached. */
  async take() {
    await this.#reading;
    const urls = [...byId("attachments").querySelectorAll("img")].map((image) => image.src);
    byId("attachments").replaceChildren();
    return urls;
  }

  #receive(event, { files }) {
    if (files.length === 0) return;
    event.preventDefault();
    if (byId("attach").hidden) notify("This model cannot see photos.");
    else this.#add(files);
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
