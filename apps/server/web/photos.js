// Photos that go with a message.

import { element } from "./dom.js";

const LONGEST_SIDE = 1536;

/** A drawing in SVG is text. */
export const isPhoto = ({ type }) => type.startsWith("image/") && type !== "image/svg+xml";

/** Upright, on white and no larger than a model can use, as a JPEG data: URL. */
export async function readPhoto(file) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can read.`);
  });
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
