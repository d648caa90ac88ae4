// The installed page's service worker. The server always comes first, so an upgrade shows at once;
// the copy that install.js keeps is used only if the server cannot be reached.

addEventListener("fetch", (event) => {
  const { request } = event;
  // Calls of the API have no destination.
  if (request.method !== "GET" || request.destination === "") return;
  const fromCopy = async () =>
    (await caches.match(request, { ignoreSearch: true, ignoreVary: true })) ?? Response.error();
  event.respondWith(fetch(request).catch(fromCopy));
});
