// Loads the template engine for a lane's worker when a chat first needs it. It would be a seventh of the worker.

/** @type {typeof import('../chat-template.js')} */
let engine;

export async function load() {
  engine = await import('../chat-template.js');
  await engine.default();
}

/**
 * @param {unknown} template
 * @param {unknown} chat
 */
export function render(template, chat) {
  return engine.render(template, chat);
}
