// Starts the page: the tabs, the menu and the connection to the server.

import { UNREACHABLE } from "./api.js";
import { ChatTab } from "./chat.js";
import { byId, notify } from "./dom.js";
import { setUpInstalling } from "./install.js";
import { KINDS, models } from "./models.js";
import { setUpPictures } from "./pictures.js";
import { setUpPulling } from "./pull.js";
import { setUpSettings } from "./settings.js";

let shownKind = "chat";

function showTab(chosen = shownKind) {
  shownKind = chosen;
  for (const kind of KINDS) {
    const shown = kind === shownKind;
    byId(`${kind}-tab`).setAttribute("aria-selected", shown);
    byId(`${kind}-tab`).tabIndex = shown ? 0 : -1;
    byId(`${kind}-panel`).hidden = !shown;
    byId(`${kind}-model`).hidden = !shown || !models.chosen(kind);
  }
  byId("image-form").hidden = !models.chosen("image");
  byId("no-image-model").hidden = !byId("image-form").hidden;
}

async function refreshModels(options) {
  const isFirst = !models.known;
  await models.refresh(options);
  if (byId("notice-text").textContent === UNREACHABLE) notify("");
  if (isFirst && !models.chosen("chat") && models.chosen("image")) showTab("image");
}

function connect() {
  notify("");
  refreshModels().catch((error) => notify(error.message));
}

/** The user may come back from starting the server, or from pulling a model, in a terminal. */
function lookAgain() {
  if (!document.hidden) refreshModels({ asksForKey: false }).catch(() => {});
}

function showMenu(open) {
  document.body.classList.toggle("menu-open", open);
  document.querySelector("main").inert = open;
  byId("menu").setAttribute("aria-expanded", open);
  byId(open ? "new-chat" : "menu").focus();
}

const menuIsOpen = () => document.body.classList.contains("menu-open");

function showOnly(kind) {
  if (menuIsOpen()) showMenu(false);
  showTab(kind);
}

for (const [kind, other] of [KINDS, [...KINDS].reverse()]) {
  byId(`${kind}-tab`).addEventListener("click", () => showTab(kind));
  byId(`${kind}-tab`).addEventListener("keydown", (event) => {
    if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
    showTab(other);
    byId(`${other}-tab`).focus();
  });
}
for (const closer of document.querySelectorAll("dialog .close")) {
  closer.addEventListener("click", () => closer.closest("dialog").close());
}

const chat = new ChatTab(() => showOnly("chat"));

models.addEventListener("change", () => showTab());
byId("menu").addEventListener("click", () => showMenu(true));
byId("backdrop").addEventListener("click", () => showMenu(false));
matchMedia("(max-width: 46rem)").addEventListener("change", () => menuIsOpen() && showMenu(false));
byId("dismiss").addEventListener("click", () => notify(""));
addEventListener("focus", lookAgain);
document.addEventListener("visibilitychange", lookAgain);
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || document.querySelector("dialog[open]")) return;
  if (event.target === byId("search") && event.target.value) return; // It clears the field.
  if (menuIsOpen()) showMenu(false);
  else if (shownKind === "chat") chat.stop();
});
setUpPictures();
setUpPulling(showOnly);
setUpSettings(connect);
setUpInstalling();
connect();
