// The picture tab.

import { CONNECTION_LOST, streamEvents } from "./api.js";
import { actAsPrompt, byId, element, notify, onSubmit, showBusy } from "./dom.js";

function requestBody() {
  const number = (id) => (byId(id).value === "" ? undefined : byId(id).valueAsNumber);
  return {
    model: byId("image-model").value,
    prompt: byId("image-prompt").value,
    size: `${number("image-width")}x${number("image-height")}`,
    steps: number("image-steps"),
    seed: number("image-seed") ?? crypto.getRandomValues(new Uint32Array(1))[0],
  };
}

function showProgress({ task, done, total }) {
  if (total > 0) byId("image-progress").value = done / total;
  else byId("image-progress").removeAttribute("value");
  const share = total > 0 ? `: ${Math.floor((100 * done) / total)}%` : "";
  byId("image-status").textContent = task[0].toUpperCase() + task.slice(1) + share;
}

function showPicture({ b64_json, output_format }, { prompt, size, seed }, seconds) {
  const src = `data:image/${output_format};base64,${b64_json}`;
  const caption = element(
    "figcaption",
    {},
    element("div", { dir: "auto" }, prompt),
    `${size.replace("x", " × ")} · seed ${seed} · ${seconds.toFixed(1)} s · `,
    element("a", { href: src, download: `minnow-${seed}.${output_format}` }, "Download"),
  );
  byId("gallery").prepend(element("figure", {}, element("img", { src, alt: prompt }), caption));
}

async function render(signal) {
  const body = requestBody();
  const start = performance.now();
  showProgress({ task: "waiting for the server" });
  for await (const event of streamEvents("images/generations", body, signal)) {
    if (event.type === "image_generation.progress") showProgress(event);
    if (event.type === "image_generation.completed") {
      return showPicture(event, body, (performance.now() - start) / 1000);
    }
  }
  throw new Error(CONNECTION_LOST);
}

export function setUpPictures() {
  let controller = null;
  const setController = (value) => {
    controller = value;
    showBusy(Boolean(value), byId("draw"), byId("cancel"));
    byId("image-progress").hidden = !value;
  };
  actAsPrompt(byId("image-prompt"));
  byId("cancel").addEventListener("click", () => controller.abort());
  addEventListener("beforeunload", (event) => controller && event.preventDefault());
  onSubmit(byId("image-form"), async () => {
    if (controller) return;
    notify("");
    setController(new AbortController());
    const { signal } = controller;
    await render(signal).catch((error) => signal.aborted || notify(error.message));
    byId("image-status").textContent = signal.aborted ? "Cancelled" : "";
    setController(null);
  });
}
