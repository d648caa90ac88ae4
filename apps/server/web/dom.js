// Building nodes. Strings only ever become text nodes, so no text can turn into markup.

export const byId = (id) => document.getElementById(id);

/** Attributes named `on...` are listeners. Children that are false, null or empty are left out. */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

/** Leaves equal children in place, so that the focus and an open menu survive. */
export function replaceIfChanged(parent, children) {
  const isSame = (child, i) => child.isEqualNode(parent.children[i]);
  if (children.length === parent.children.length && children.every(isSame)) return;
  parent.replaceChildren(...children);
}

export function button(label, onclick, attributes = {}) {
  return element("button", { type: "button", class: "quiet", onclick, ...attributes }, label);
}

/** The clipboard API is missing on plain HTTP from another machine, where selecting still works. */
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const focused = document.activeElement;
  const field = element("textarea", { class: "unseen" }, text);
  document.body.append(field);
  field.select();
  document.execCommand("copy");
  field.remove();
  focused.focus();
}

export function copyButton(text) {
  const node = button("Copy", async () => {
    node.textContent = await copy(text).then(() => "Copied", () => "Not copied");
    setTimeout(() => (node.textContent = "Copy"), 1500);
  });
  return node;
}

/** Shows a fault at the top of the page; an empty text clears it. */
export function notify(text) {
  byId("notice").hidden = !text;
  byId("notice-text").textContent = text;
}

/** Swaps the button that starts some work for the one that stops it, and keeps the focus. */
export function showBusy(busy, start, stop) {
  const [shown, hidden] = busy ? [stop, start] : [start, stop];
  const focused = document.activeElement === hidden;
  shown.hidden = false;
  hidden.hidden = true;
  if (focused) shown.focus();
}

export const isTouchScreen = () => matchMedia("(pointer: coarse)").matches;

/** Not on a touch screen, whose keyboard would cover the chat. */
export function focusPrompt() {
  if (!isTouchScreen()) byId("prompt").focus();
}

export function fitHeight(field) {
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight}px`;
}

/** Enter submits, except with Shift, while composing a character, or on a touch keyboard. */
export function actAsPrompt(field) {
  field.addEventListener("input", () => fitHeight(field));
  field.addEventListener("keydown", (event) => {
    const composing = event.isComposing || event.keyCode === 229;
    if (event.key !== "Enter" || event.shiftKey || composing) return;
    if (isTouchScreen()) return;
    event.preventDefault();
    field.form.requestSubmit();
  });
}

export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

/** Makes `opener` open the file input `picker`, and gives `take` the files that are chosen. */
export function onPick(opener, picker, take) {
  opener.addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    take(picker.files);
    picker.value = "";
  });
}

/** Gives `take` the files that are dropped on `panel` or pasted into it. */
export function onDropOrPaste(panel, take) {
  const receive = (event, { files }) => {
    if (files.length === 0) return;
    event.preventDefault();
    take(files);
  };
  panel.addEventListener("dragover", (event) => event.preventDefault());
  panel.addEventListener("drop", (event) => receive(event, event.dataTransfer));
  panel.addEventListener("paste", (event) => {
    // Office programs put a picture of the text beside the text.
    if (!event.clipboardData.types.includes("text/plain")) receive(event, event.clipboardData);
  });
}
