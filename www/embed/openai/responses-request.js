// Rewrites a request to OpenAI's `/responses` as one to `/chat/completions`.

const NOTHING_KEPT = 'A lane keeps no responses. Send all earlier items in the input, as clients do with store: false.';

/**
 * A client may send an item back by its id alone, so the latest ones are remembered.
 * @type {Map<string, object>}
 */
const recentItems = new Map();
const MOST_ITEMS = 1000;

/** @param {{ id: string }} item */
export function remember(item) {
  recentItems.set(item.id, item);
  if (recentItems.size > MOST_ITEMS) recentItems.delete(recentItems.keys().next().value ?? '');
}

/** @param {any} item */
function resolved(item) {
  if (item?.type !== 'item_reference') return item;
  if (!recentItems.has(item.id)) throw new TypeError(`The item ${item.id} is not known. ${NOTHING_KEPT}`);
  return recentItems.get(item.id);
}

/**
 * The assistant's reasoning, text and calls are items of their own there, and one message in a chat.
 * @param {any[]} items
 */
function messagesOf(items) {
  /** @type {any[]} */
  const messages = [];
  const turn = () => {
    if (messages.at(-1)?.role !== 'assistant') messages.push({ role: 'assistant', content: '' });
    return messages.at(-1);
  };
  for (const item of items.map(resolved)) {
    const { type = 'message', role, content, call_id } = item ?? {};
    if (type === 'function_call') (turn().tool_calls ??= []).push({ ...item, id: call_id });
    else if (type === 'function_call_output')
      messages.push({ role: 'tool', tool_call_id: call_id, content: item.output });
    else if (type === 'reasoning')
      turn().reasoning = item.summary?.map((/** @type {any} */ part) => part.text).join('');
    else if (type !== 'message')
      throw new TypeError(`An input item of the type ${type} is not supported. Leave it out.`);
    else if (role === 'assistant' && !turn().content) turn().content = content;
    else messages.push({ role, content });
  }
  return messages;
}

/** @param {any} body */
export function asChat(body) {
  if (!body || typeof body !== 'object') throw new TypeError('The body must be a JSON object.');
  const { input, instructions, max_output_tokens, text, reasoning, previous_response_id, conversation, ...others } =
    body;
  if (previous_response_id || conversation) throw new TypeError(NOTHING_KEPT);
  if (typeof input !== 'string' && !Array.isArray(input))
    throw new TypeError('The input must be a text or a list of items.');
  // It asks for parts of the reply that a lane never has.
  if (others.include?.every((/** @type {string} */ part) => part === 'reasoning.encrypted_content'))
    delete others.include;
  const system = instructions ? [{ role: 'system', content: instructions }] : [];
  return {
    ...others,
    messages: [...system, ...messagesOf(typeof input === 'string' ? [{ role: 'user', content: input }] : input)],
    max_tokens: max_output_tokens,
    response_format: text?.format && { type: text.format.type, json_schema: text.format },
    chat_template_kwargs: reasoning?.effort === 'none' ? { enable_thinking: false } : others.chat_template_kwargs,
  };
}
