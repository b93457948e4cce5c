// Changes to code that a tool has written. Each fails if the code is no longer as it expects.

/**
 * @param {string} code
 * @param {string} before
 * @param {string} after
 * @param {string} name What the error calls the code.
 */
export function replaceEach(code, before, after, name) {
  if (!code.includes(before)) throw new Error(`${name} no longer has “${before}”, which the build has to change.`);
  return code.replaceAll(before, () => after);
}
