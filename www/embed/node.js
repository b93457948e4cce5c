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
  const [{ existsSync }, { isAbsolute }] = [process.getBuiltinModule('node:fs'), process.getBuiltinModule('node:path')];
  const { pathToFileURL } = process.getBuiltinModule('node:url');
  const url = model.startsWith('file:') ? new URL(model) : pathToFileURL(model);
  if (existsSync(url)) return url.href;
  if (model.startsWith('file:') || model.startsWith('.') || isAbsolute(model))
    throw new TypeError(`There is no file or folder ${model}. A path starts from ${process.cwd()}.`);
  return model;
}

/** A thread, as far as a conversation uses a worker. */
export function startThread() {
  // The parent's own flags, such as --input-type, need not suit a thread.
  const thread = new (process.getBuiltinModule('node:worker_threads').Worker)(new URL('../worker/node.js', HERE), {
    execArgv: [],
  });
  /** @type {import('./conversation.js').Port} */
  const port = {
    onmessage: null,
    onerror: null,
    postMessage: (message) => thread.postMessage(message),
    terminate: () => void thread.terminate(),
    keepAlive: (isBusy) => (isBusy ? thread.ref() : thread.unref()),
  };
  thread.on('message', (data) => port.onmessage?.({ data }));
  thread.on('error', () => port.onerror?.({ preventDefault() {} }));
  return port;
}
