// Marking the part of a picture that is to be painted anew.

import { byId, element } from "./dom.js";

const LONGEST_SIDE = 1024;

export class Brush {
  #canvas = byId("mask-canvas");
  #context = this.#canvas.getContext("2d");
  #last = null;
  #marked = false;

  constructor() {
    this.#canvas.addEventListener("pointerdown", (event) => {
      this.#canvas.setPointerCapture(event.pointerId);
      this.#last = this.#place(event);
      this.#stroke(event);
    });
    this.#canvas.addEventListener("pointermove", (event) => this.#last && this.#stroke(event));
    this.#canvas.addEventListener("lostpointercapture", () => (this.#last = null));
    byId("clear-mask").addEventListener("click", () => this.#clear());
  }

  /** Shows a loaded <img>, with no marks unless it is the one that is shown already. */
  show({ src, naturalWidth, naturalHeight }) {
    if (byId("mask-picture").src === src) return;
    byId("mask-picture").src = src;
    const scale = LONGEST_SIDE / Math.max(naturalWidth, naturalHeight);
    this.#canvas.width = Math.ceil(naturalWidth * scale);
    this.#canvas.height = Math.ceil(naturalHeight * scale);
    this.#clear();
  }

  /** A PNG that is transparent where there are marks. */
  mask() {
    if (!this.#marked) throw new Error("Mark the part of the picture to paint.");
    const { width, height } = this.#canvas;
    const mask = element("canvas", { width, height });
    const context = mask.getContext("2d");
    context.fillRect(0, 0, width, height);
    context.globalCompositeOperation = "destination-out";
    context.drawImage(this.#canvas, 0, 0);
    return new Promise((resolve) => mask.toBlob(resolve));
  }

  #clear() {
    this.#context.clearRect(0, 0, this.#canvas.width, this.#canvas.height);
    this.#marked = false;
  }

  #place({ offsetX, offsetY }) {
    const scale = this.#canvas.width / this.#canvas.clientWidth;
    return [offsetX * scale, offsetY * scale];
  }

  #stroke(event) {
    const lineWidth = byId("brush-size").valueAsNumber;
    Object.assign(this.#context, { lineWidth, lineCap: "round", strokeStyle: "#f0f" });
    this.#context.beginPath();
    this.#context.moveTo(...this.#last);
    this.#last = this.#place(event);
    // A line of no length, as from a click, would not be drawn.
    this.#context.lineTo(this.#last[0] + 0.1, this.#last[1]);
    this.#context.stroke();
    this.#marked = true;
  }
}
