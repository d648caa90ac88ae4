// IndexedDB with promises.

export const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/**
 * A database that is opened on first use. `stores` has the options of each store, by name. The
 * function that is returned gives what `work(...stores)` gives, once all of it is committed.
 */
export function database(name, version, stores) {
  const names = Object.keys(stores);
  async function open() {
    const request = indexedDB.open(name, version);
    request.onupgradeneeded = () => {
      for (const store of names) request.result.createObjectStore(store, stores[store]);
    };
    const connection = await settled(request);
    connection.onversionchange = () => connection.close();
    return connection;
  }
  let opened;
  return async (mode, work) => {
    const transaction = (await (opened ??= open())).transaction(names, mode);
    const committed = new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    const result = work(...names.map((store) => transaction.objectStore(store)));
    return (await Promise.all([result, committed]))[0];
  };
}
