// Reads the messages and the tools of a chat, as a lane's worker takes them.

const ROLES = ['system', 'user', 'assistant', 'tool'];

/**
 * Zod also hides this mark in the plain object that it makes of one.
 * @param {unknown} schema
 */
export function isLibrarySchema(schema) {
  if (!(schema instanceof Object) || !('~standard' in schema)) return false;
  return Object.getPrototypeOf(schema) !== Object.prototype || Object.keys(schema).includes('~standard');
}

/** @param {unknown} json */
function isObjectText(json) {
  try {
    return JSON.parse(`${json}`).constructor === Object;
  } catch {
    return false;
  }
}

/**
 * As a result has it, or in OpenAI's form.
 * @param {any} call
 * @param {number} number Of its message.
 */
function readCall(call, number) {
  const { name, arguments: given } = call?.function ?? call ?? {};
  const json = typeof given === 'string' ? given.trim() || '{}' : JSON.stringify(given ?? {});
  if (typeof name !== 'string' || !isObjectText(json))
    throw new TypeError(`A call in message ${number} needs a name, and an object as its arguments.`);
  return { id: `${call.id ?? ''}`, name, arguments: json };
}

/**
 * @param {any} message
 * @param {number} index
 */
function readMessage(message, index) {
  const { role, reasoning, reasoning_content, tool_calls, tool_call_id } = message ?? {};
  const calls = [message?.toolCalls ?? tool_calls ?? []].flat();
  const content = message?.content ?? (calls.length ? '' : undefined);
  if (!ROLES.includes(role) || typeof content !== 'string')
    throw new TypeError(`Message ${index + 1} needs a role of ${ROLES.join(', ')}, and a string as its content.`);
  if (calls.length && role !== 'assistant')
    throw new TypeError(`Message ${index + 1} has calls, so its role must be assistant.`);
  return {
    role,
    content,
    toolCalls: calls.map((call) => readCall(call, index + 1)),
    reasoning: `${reasoning ?? reasoning_content ?? ''}`,
    toolCallId: `${message.toolCallId ?? tool_call_id ?? ''}`,
  };
}

/**
 * @param {import('../embed.js').Message[]} messages
 * @param {string} [system]
 */
export function readMessages(messages, system) {
  if (!Array.isArray(messages) || !messages.length)
    throw new TypeError('The messages must be a list such as [{ role: "user", content: "Hello" }].');
  const read = messages.map(readMessage);
  if (system && read[0].role === 'system')
    throw new TypeError('The messages already begin with a system prompt. Leave that out, or the option system.');
  return system?.trim() ? [{ role: 'system', content: system }, ...read] : read;
}

/** @param {any} choice */
function readChoice(choice) {
  if (['auto', 'none', 'required'].includes(choice)) return choice;
  const named = choice?.function?.name ?? choice?.name;
  if (typeof named === 'string') return { named };
  throw new TypeError('The choice of a tool must be auto, none, required, or { name } with a tool’s name.');
}

/**
 * `undefined` if there are none. The worker checks each tool.
 * @param {Pick<import('../embed.js').GenerateOptions, 'tools' | 'toolChoice' | 'parallelToolCalls'>} options
 */
export function readTools({ tools, toolChoice, parallelToolCalls }) {
  const choice = readChoice(toolChoice ?? 'auto');
  if (!Array.isArray(tools ?? [])) throw new TypeError('The tools must be a list in OpenAI’s form.');
  if (!tools?.length) {
    if (choice === 'auto' || choice === 'none') return undefined;
    throw new TypeError('A call is demanded, but there are no tools. Give some, or leave the choice out.');
  }
  if (tools.some((/** @type {any} */ tool) => isLibrarySchema((tool?.function ?? tool)?.parameters)))
    throw new TypeError('A tool’s parameters must be a JSON Schema. Convert them first, as with z.toJSONSchema.');
  return { list: JSON.stringify(tools), choice, allowsSeveral: parallelToolCalls !== false };
}
