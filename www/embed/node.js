// What the JavaScript API does otherwise in Node.js. It imports nothing of that, so a bundler for browsers can take it.

const { process } = globalThis;
/** A bundler would copy whatever is named beside `import.meta.url` itself. */
const HERE = import.meta.url;

export const IS_NODE = !globalThis.Worker && Boolean(process?.getBuiltinModule);

/** @param {string} name A file at the top of the build. */
export const readOwnFile = (name) => process.getBuiltinModule('node:fs').readFileSync(new URL(`../${name}`, HERE));

/**
 * The URL of a file or a folder on disk. Any other name stays as it is.
 * @param {string} model
 */
export function located(model) {
  const { existsSync } = process.getBuiltinModule('node:fs');
  const { isAbsolute } = process.getBuiltinModule('node:path');
  const { pathToFileURL } = process.getBuiltinModule('node:url');
  const url = model.startsWith('file:') ? new URL(model) : pathToFileURL(model);
  if (existsSync(url)) return url.href;
  if (model.startsWith('file:') || model.startsWith('.') || isAbsolute(model))
    throw new TypeError(`There is no file or folder ${model}. A path starts from ${process.cwd()}.`);
  return model;
}

/** `undefined` in a browser. */
export const nodeCores = () => (IS_NODE ? process.getBuiltinModule('node:os').availableParallelism() : undefined);

/**
 * A thread, as far as the client uses a worker. It lets Node.js exit unless it owes a reply.
 * @param {boolean} mayShareMemory
 * @param {(event: { data: any }) => void} overhear
 */
export function startThread(mayShareMemory, overhear) {
  // The parent's own flags, such as --input-type, need not suit a thread.
  const thread = new (process.getBuiltinModule('node:worker_threads').Worker)(new URL('../worker/node.js', HERE), {
    execArgv: [],
    workerData: { mayShareMemory },
  });
  const port = {
    onmessage: /** @type {((event: { data: unknown }) => void) | null} */ (null),
    onerror: /** @type {((event: { preventDefault(): void }) => void) | null} */ (null),
    postMessage(/** @type {unknown} */ request) {
      if (request !== 'stop') thread.ref();
      thread.postMessage(request);
    },
    terminate: () => void thread.terminate(),
  };
  thread.on('message', (data) => {
    if (!data.news) thread.unref();
    overhear({ data });
    port.onmessage?.({ data });
  });
  thread.on('error', () => port.onerror?.({ preventDefault() {} }));
  return port;
}
