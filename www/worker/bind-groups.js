// burn makes a new bind group for each dispatch, which costs a browser's GPU process more than the dispatch itself.
// A lane binds the same buffers again and again, so it gets the earlier group.

/**
 * A node of a tree whose path is a layout and then each entry. It goes when one of those buffers does.
 * @typedef {{ group?: GPUBindGroup, next?: WeakMap<object, Map<string, Branch>> }} Branch
 */

/**
 * @param {Branch} branch
 * @param {object} owner A layout or a buffer.
 * @param {string} part Which of it.
 * @returns {Branch}
 */
function follow(branch, owner, part) {
  branch.next ??= new WeakMap();
  const parts = branch.next.get(owner) ?? new Map();
  if (!parts.has(part)) branch.next.set(owner, parts.set(part, {}));
  return parts.get(part);
}

/** A pipeline would give a new object each time. */
function reuseLayouts() {
  const get = GPUComputePipeline.prototype.getBindGroupLayout;
  /** @type {WeakMap<GPUComputePipeline, GPUBindGroupLayout[]>} */
  const known = new WeakMap();
  GPUComputePipeline.prototype.getBindGroupLayout = function (index) {
    const layouts = known.get(this) ?? [];
    known.set(this, layouts);
    return (layouts[index] ??= get.call(this, index));
  };
}

export function reuseBindGroups() {
  reuseLayouts();
  const create = GPUDevice.prototype.createBindGroup;
  /** @type {Branch} */
  const root = {};
  GPUDevice.prototype.createBindGroup = function (descriptor) {
    let branch = follow(root, descriptor.layout, '');
    for (const { binding, resource } of descriptor.entries) {
      const { buffer, offset, size } = /** @type {GPUBufferBinding} */ (resource);
      branch = follow(branch, buffer, `${binding} ${offset} ${size}`);
    }
    return (branch.group ??= create.call(this, descriptor));
  };
}
