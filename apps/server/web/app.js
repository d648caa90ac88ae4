// Starts the page: tabs, the menu and the choice of models.

import { listModels } from "./api.js";
import { ChatTab } from "./chat.js";
import { byId, element, notify } from "./dom.js";
import { setUpPictures } from "./pictures.js";
import { remember, settings, setUpSettings } from "./settings.js";

const KINDS = ["chat", "image"];

let models = [];
let shownKind = "chat";

/** Whether a model sees photos may be null until it is loaded; the control is offered meanwhile. */
function showControls() {
  for (const kind of KINDS) {
    const shown = kind === shownKind;
    byId(`${kind}-tab`).setAttribute("aria-selected", shown);
    byId(`${kind}-tab`).tabIndex = shown ? 0 : -1;
    byId(`${kind}-panel`).hidden = !shown;
    byId(`${kind}-model`).hidden = !shown || byId(`${kind}-model`).length === 0;
  }
  const abilities = models.find((model) => model.id === byId("chat-model").value)?.minnow;
  byId("attach").hidden = !abilities || abilities.vision === false;
  byId("thinking").hidden = !abilities || abilities.thinking === false;
  byId("image-form").hidden = byId("image-model").length === 0;
  byId("no-image-model").hidden = !byId("image-form").hidden;
}

function showTab(kind) {
  shownKind = kind;
  showControls();
}

async function refreshModels() {
  const first = models.length === 0;
  models = await listModels();
  for (const kind of KINDS) {
    const ids = models.filter((model) => model.minnow.kind === kind).map((model) => model.id);
    const select = byId(`${kind}-model`);
    select.replaceChildren(...ids.map((id) => element("option", { value: id }, id)));
    if (ids.includes(settings[`${kind}Model`])) select.value = settings[`${kind}Model`];
  }
  showTab(first && byId("chat-model").length === 0 ? "image" : shownKind);
}

function connect() {
  notify("");
  refreshModels().catch((error) => notify(error.message));
}

function showMenu(open) {
  document.body.classList.toggle("menu-open", open);
  document.querySelector("main").inert = open;
  byId("menu").setAttribute("aria-expanded", open);
  byId(open ? "new-chat" : "menu").focus();
}

const menuIsOpen = () => document.body.classList.contains("menu-open");

for (const [kind, other] of [KINDS, [...KINDS].reverse()]) {
  byId(`${kind}-tab`).addEventListener("click", () => showTab(kind));
  byId(`${kind}-tab`).addEventListener("keydown", (event) => {
    if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
    showTab(other);
    byId(`${other}-tab`).focus();
  });
  byId(`${kind}-model`).addEventListener("change", (event) => {
    remember({ [`${kind}Model`]: event.target.value });
    showControls();
  });
}

const chat = new ChatTab({
  onOpen() {
    showMenu(false);
    showTab("chat");
  },
  onReply: () => refreshModels().catch(() => {}), // The reply has reported any fault.
});

byId("menu").addEventListener("click", () => showMenu(true));
byId("backdrop").addEventListener("click", () => showMenu(false));
matchMedia("(max-width: 46rem)").addEventListener("change", () => menuIsOpen() && showMenu(false));
byId("dismiss").addEventListener("click", () => notify(""));
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || byId("settings").open) return;
  if (menuIsOpen()) showMenu(false);
  else if (shownKind === "chat") chat.stop();
});
setUpPictures();
setUpSettings(connect);
connect();
