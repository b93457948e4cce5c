// Lets one module serve engines with relaxed SIMD and without, such as Safari's.

/** A module whose one function is a relaxed dot product in dead code. */
const PROBE = [0, 97, 115, 109, 1, 0, 0, 0, 1, 4, 1, 96, 0, 0, 3, 2, 1, 0, 10, 9, 1, 7, 0, 0, 253, 146, 2, 26, 11];

/** A trap and two instructions that do nothing, which are valid in the place of any other three bytes. */
const TRAP = [0, 1, 1];

export const hasRelaxedSimd = () => WebAssembly.validate(new Uint8Array(PROBE));

/**
 * Fetches a module. Where the engine would refuse it, it loses its relaxed instructions, whose kernels then never run.
 * scripts/postbuild.js has each worker's loader call this.
 * @param {URL} url
 * @param {number[]} offsets Of those instructions.
 */
export async function fetchModule(url, offsets) {
  const response = await fetch(url);
  if (hasRelaxedSimd() || !response.ok) return response;
  const bytes = new Uint8Array(await response.arrayBuffer());
  for (const offset of offsets) bytes.set(TRAP, offset);
  return bytes;
}
