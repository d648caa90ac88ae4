// The picture tab.

import { CONNECTION_LOST, streamEvents } from "./api.js";
import { actAsPrompt, byId, notify, onSubmit, showBusy } from "./dom.js";
import { Gallery } from "./gallery.js";
import { models } from "./models.js";
import { Sources } from "./sources.js";

const MOST_PREVIEWS = 50;

function requestBody() {
  const number = (id) => (byId(id).value === "" ? undefined : byId(id).valueAsNumber);
  return {
    model: byId("image-model").value,
    prompt: byId("image-prompt").value,
    size: `${number("image-width")}x${number("image-height")}`,
    steps: number("image-steps"),
    seed: number("image-seed") ?? crypto.getRandomValues(new Uint32Array(1))[0],
    partial_images: MOST_PREVIEWS,
  };
}

function showProgress({ task, done, total }) {
  if (total > 0) byId("image-progress").value = done / total;
  else byId("image-progress").removeAttribute("value");
  const share = total > 0 ? `: ${Math.floor((100 * done) / total)}%` : "";
  byId("image-status").textContent = task[0].toUpperCase() + task.slice(1) + share;
}

const dataUrl = ({ b64_json, output_format }) => `data:image/${output_format};base64,${b64_json}`;

function showPreview(event) {
  byId("image-preview").src = dataUrl(event);
  byId("image-preview").hidden = false;
}

async function render(sources, gallery, signal) {
  const edit = await sources.fields();
  const body = { ...requestBody(), ...edit };
  const start = performance.now();
  showProgress({ task: "waiting for the server" });
  const path = edit ? "v1/images/edits" : "v1/images/generations";
  for await (const event of streamEvents(path, body, signal)) {
    if (event.type.endsWith(".progress")) showProgress(event);
    if (event.type.endsWith(".partial_image")) showPreview(event);
    if (event.type.endsWith(".completed")) {
      const seconds = (performance.now() - start) / 1000;
      const { prompt, seed } = body;
      return gallery.add({ src: dataUrl(event), prompt, size: event.size, seed, seconds });
    }
  }
  throw new Error(CONNECTION_LOST);
}

export function setUpPictures() {
  const sources = new Sources();
  const gallery = new Gallery((file) => sources.replace(file));
  let controller = null;
  const setController = (value) => {
    controller = value;
    showBusy(Boolean(value), byId("draw"), byId("cancel"));
    byId("image-progress").hidden = !value;
    byId("image-preview").hidden = true;
  };
  actAsPrompt(byId("image-prompt"));
  byId("cancel").addEventListener("click", () => controller.abort());
  addEventListener("beforeunload", (event) => controller && event.preventDefault());
  onSubmit(byId("image-form"), async () => {
    if (controller) return;
    notify("");
    setController(new AbortController());
    const { signal } = controller;
    const report = (error) => signal.aborted || notify(error.message);
    await render(sources, gallery, signal).catch(report);
    byId("image-status").textContent = signal.aborted ? "Cancelled" : "";
    setController(null);
    models.refresh().catch(() => {}); // What a model can do may be unknown until it has been used.
  });
}
