// Loads the schema compiler for a lane's worker when an answer first needs it.

/** @type {typeof import('../json-schema.js')} */
let module;

export async function loadSchemas() {
  module = await import('../json-schema.js');
  await module.default();
}

/**
 * @param {string} tokenizer
 * @param {number} rows
 */
export function openCompiler(tokenizer, rows) {
  return module.Compiler.open(tokenizer, rows);
}

/**
 * @param {string} schema
 * @param {string} answer
 */
export function faultIn(schema, answer) {
  return module.faultIn(schema, answer);
}
