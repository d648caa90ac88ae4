// Having the server download a model. The form is the first screen of a server that has no chat
// model, and moves into a dialog when the sidebar's button asks for it.

import { CONNECTION_LOST, fetchJson, streamEvents } from "./api.js";
import { button, byId, element, onSubmit, showBusy } from "./dom.js";
import { byteSize } from "./format.js";
import { KINDS, models } from "./models.js";

const OPENER_LABEL = "Get a model";

function showStatus(text, { isError = false } = {}) {
  byId("pull-status").textContent = text;
  byId("pull-status").classList.toggle("error", isError);
}

function showProgress({ status, completed = 0, total }) {
  if (!(total > 0)) {
    byId("pull-progress").removeAttribute("value");
    return showStatus(status === "pulling manifest" ? "Looking it up" : status);
  }
  const percent = `${Math.floor((100 * completed) / total)}%`;
  byId("pull-progress").value = completed / total;
  byId("open-pull").textContent = `Downloading: ${percent}`;
  showStatus(`${byteSize(completed)} of ${byteSize(total)} (${percent})`);
}

/** Gives the model's entry in the server's list, or undefined if it cannot be told which it is. */
async function pull(name, signal) {
  const before = new Set(models.all.map((model) => model.id));
  showProgress({ status: "Asking the server" });
  for await (const event of streamEvents("api/pull", { model: name }, signal)) {
    if (event.status !== "success") {
      showProgress(event);
      continue;
    }
    await models.refresh();
    return models.named(event.model ?? name) ?? models.all.find((model) => !before.has(model.id));
  }
  throw new Error(CONNECTION_LOST);
}

/** Choosing one only fills in its name, so that a stray tap starts no large download. */
function suggestion({ name, about, bytes, fits }) {
  const facts = [byteSize(bytes), !fits && "too large for this machine", about];
  const label = [element("span", {}, name), element("small", {}, facts.filter(Boolean).join(" · "))];
  const choose = () => {
    byId("pull-name").value = name;
    byId("pull").focus();
  };
  return element("li", {}, button(label, choose, { class: "quiet title" }));
}

async function suggest() {
  // A name can be typed without them.
  const listed = await fetchJson("api/catalogue").catch(() => ({ models: [] }));
  const usable = listed.models.filter(({ kind, name }) => KINDS.includes(kind) && !models.named(name));
  byId("suggestions").replaceChildren(...usable.map(suggestion));
}

/** `onReady` gets the kind of a model that has arrived while the user watched, and is now chosen. */
export function setUpPulling(onReady) {
  const [form, dialog] = [byId("pull-form"), byId("pull-dialog")];
  let controller = null;
  const setController = (value) => {
    controller = value;
    showBusy(Boolean(value), byId("pull"), byId("cancel-pull"));
    byId("pull-progress").hidden = !value;
    byId("pull-name").readOnly = byId("suggestions").inert = Boolean(value);
    byId("open-pull").textContent = OPENER_LABEL;
  };
  const present = () => {
    byId("pull-place").append(form);
    dialog.showModal();
  };
  models.addEventListener("change", () => {
    const wasHidden = form.hidden;
    form.hidden = byId("open-pull").hidden = !models.canPull;
    byId("cannot-pull").hidden = models.canPull;
    if (wasHidden && models.canPull && !models.chosen("chat")) suggest();
  });
  byId("open-pull").addEventListener("click", () => {
    present();
    suggest();
  });
  dialog.addEventListener("close", () => dialog.open || byId("no-chat-model").append(form));
  byId("cancel-pull").addEventListener("click", () => controller.abort());
  addEventListener("beforeunload", (event) => controller && event.preventDefault());
  onSubmit(form, async () => {
    if (controller) return;
    const name = byId("pull-name").value.trim();
    const hadChatModel = Boolean(models.chosen("chat"));
    setController(new AbortController());
    const { signal } = controller;
    try {
      const model = await pull(name, signal);
      showStatus(`${model?.id ?? name} is ready.`);
      byId("pull-name").value = "";
      // One who has gone back to a chat keeps that chat's model.
      if (KINDS.includes(model?.minnow.kind) && (dialog.open || !hadChatModel)) {
        dialog.close();
        models.pick(model.id);
        onReady(model.minnow.kind);
      }
    } catch (error) {
      if (signal.aborted) showStatus("Cancelled. Downloading it again goes on from here.");
      else showStatus(error.message, { isError: true });
      if (!signal.aborted && !dialog.open && form.offsetParent === null) present();
    }
    setController(null);
  });
}
