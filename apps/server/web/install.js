// Once the page is on the home screen, it opens even while the server is not running, to show the
// saved chats and say what is missing. An ordinary tab keeps no copy, and leaves no worker behind
// on an address that another program may use next.

/** The copy is replaced whole or not at all, at every start that reaches the server. */
async function keepCopy() {
  // Browsers offer workers only on loopback and over HTTPS.
  if (!navigator.serviceWorker) return;
  const loaded = performance.getEntriesByType("resource").map(({ name }) => name);
  const files = new Set(["./", ...loaded.filter((url) => /\.(js|css|svg)$/.test(url))]);
  await (await caches.open("minnow-page")).addAll([...files]);
  await navigator.serviceWorker.register("worker.js");
  await navigator.storage.persist(); // So that a phone short of space keeps the chats.
}

export function setUpInstalling() {
  const keep = () => keepCopy().catch(() => {}); // The page works without it.
  if (matchMedia("(display-mode: standalone)").matches) addEventListener("load", keep);
  addEventListener("appinstalled", keep);
}
