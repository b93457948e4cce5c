// Stand-ins for other GPUs: one that lacks a feature, and one that computes nothing and takes as long as it is told to.
// Every call still goes to the browser's WebGPU.

/**
 * Runs in a lane's worker. The device works as ever until a real model's first matrix is made or the lane has loaded,
 * so it passes the self-check. From then on, every token is number 0.
 * @param {{ dispatchMs: number, tickMs: number }} options
 */
function install({ dispatchMs, tickMs }) {
  let isIdle = false;
  let busyUntil = 0;
  let unsubmitted = 0;
  /** @type {(kind: string, name: string, call: (original: (...args: any[]) => any, ...args: any[]) => any) => void} */
  const wrap = (kind, name, call) => {
    const { prototype } = Reflect.get(self, kind);
    const original = prototype[name];
    prototype[name] = function (/** @type {any[]} */ ...args) {
      return call(original.bind(this), ...args);
    };
  };
  self.addEventListener('message', ({ data }) => (isIdle ||= Boolean(data.tune)));
  wrap('GPUDevice', 'createBuffer', (create, options) => ((isIdle ||= options.size > 8e6), create(options)));
  wrap('GPUComputePassEncoder', 'dispatchWorkgroups', (dispatch, ...counts) =>
    isIdle ? (unsubmitted++, dispatch(0)) : dispatch(...counts),
  );
  wrap('GPUQueue', 'submit', (submit, commands) => {
    busyUntil = Math.max(busyUntil, performance.now()) + unsubmitted * dispatchMs;
    unsubmitted = 0;
    submit(commands);
  });
  wrap('GPUBuffer', 'mapAsync', async (map, ...args) => {
    const due =
      tickMs && isIdle ? (Math.floor(Math.max(busyUntil, performance.now()) / tickMs) + 1) * tickMs : busyUntil;
    await map(...args);
    if (due > performance.now())
      await new Promise((resolve) => setTimeout(resolve, Math.ceil(due - performance.now())));
  });
}

/**
 * Code to run before gpu-worker.js.
 * @param {{ dispatchMs?: number, tickMs?: number }} options What each dispatch takes, and the tick that answers wait for.
 */
export function standIn({ dispatchMs = 0, tickMs = 0 } = {}) {
  return `(${install})(${JSON.stringify({ dispatchMs, tickMs })})`;
}

/**
 * The source of a prelude, after which no adapter has this feature.
 * @param {string} feature
 */
export function withoutFeature(feature) {
  return `{
    const { has } = GPUSupportedFeatures.prototype;
    GPUSupportedFeatures.prototype.has = function (name) {
      return name !== '${feature}' && has.call(this, name);
    };
  }`;
}
