// OpenAI's `/responses`, for text, JSON and function calls.

import { errorOf, randomId } from './replies.js';
import { readBody } from './request.js';
import { asChat, remember } from './responses-request.js';

/** @typedef {import('./replies.js').Answer} Answer */
/** @typedef {{ id: string, type: string, [field: string]: unknown }} Item */
/** @typedef {{ head: object, ids: { reasoning: string, text: string } }} Form */

/** The two kinds of item that come piece by piece: each one's part and item, and the names of their events. */
const KINDS = {
  reasoning: {
    part: (/** @type {string} */ text) => ({ type: 'summary_text', text }),
    item: (/** @type {object[]} */ summary) => ({ type: 'reasoning', summary }),
    place: { summary_index: 0 },
    partEvent: 'reasoning_summary_part',
    textEvent: 'reasoning_summary_text',
  },
  text: {
    part: (/** @type {string} */ text) => ({ type: 'output_text', text, annotations: [] }),
    item: (/** @type {object[]} */ content) => ({ type: 'message', role: 'assistant', content }),
    place: { content_index: 0 },
    partEvent: 'content_part',
    textEvent: 'output_text',
  },
};

/**
 * @param {import('./replies.js').Generation} generation
 * @param {Form['ids']} ids
 * @returns {Item[]}
 */
function itemsOf({ reasoning, text, toolCalls = [] }, ids) {
  const written = (/** @type {keyof typeof KINDS} */ kind, /** @type {string} */ whole) => ({
    id: ids[kind],
    status: 'completed',
    ...KINDS[kind].item([KINDS[kind].part(whole)]),
  });
  const calls = toolCalls.map(({ id, name, arguments: given }) => ({
    id: `fc_${id}`,
    type: 'function_call',
    status: 'completed',
    call_id: id,
    name,
    arguments: JSON.stringify(given),
  }));
  return [...(reasoning ? [written('reasoning', reasoning)] : []), ...(text ? [written('text', text)] : []), ...calls];
}

/**
 * @param {Answer} answer
 * @param {Form} form
 */
function whole({ generation, promptTokens }, { head, ids }) {
  const { stop, fault } = generation;
  const isCut = stop === 'length' || stop === 'context';
  const output = itemsOf(generation, ids);
  output.forEach(remember);
  return {
    ...head,
    status: fault ? 'failed' : isCut ? 'incomplete' : 'completed',
    error: fault ? { type: 'server_error', code: 'server_error', message: fault } : null,
    incomplete_details: isCut ? { reason: 'max_output_tokens' } : null,
    output,
    usage: {
      input_tokens: promptTokens,
      output_tokens: generation.ids.length,
      total_tokens: promptTokens + generation.ids.length,
    },
  };
}

/** The events of one streamed response. */
class Events {
  sent = 0;
  /** The items that have ended. */
  done = 0;
  /** @type {{ kind: keyof typeof KINDS, text: string } | undefined} */
  open;

  /**
   * @param {import('./replies.js').Send} send
   * @param {Form} form
   */
  constructor(send, form) {
    this.send = send;
    this.form = form;
  }

  /**
   * @param {string} name
   * @param {object} fields
   */
  emit(name, fields) {
    const type = name === 'error' ? name : `response.${name}`;
    this.send({ type, sequence_number: this.sent++, ...fields }, type);
  }

  begin() {
    if (!this.sent) this.emit('created', { response: { ...this.form.head, status: 'in_progress', output: [] } });
  }

  /** @param {keyof typeof KINDS} kind */
  place(kind) {
    return { item_id: this.form.ids[kind], output_index: this.done, ...KINDS[kind].place };
  }

  /**
   * @param {keyof typeof KINDS} kind
   * @param {string} delta
   */
  write(kind, delta) {
    const { item, part, partEvent, textEvent } = KINDS[kind];
    if (this.open?.kind !== kind) {
      this.close();
      this.open = { kind, text: '' };
      const begun = { id: this.form.ids[kind], status: 'in_progress', ...item([]) };
      this.emit('output_item.added', { output_index: this.done, item: begun });
      this.emit(`${partEvent}.added`, { ...this.place(kind), part: part('') });
    }
    this.open.text += delta;
    this.emit(`${textEvent}.delta`, { ...this.place(kind), delta });
  }

  close() {
    if (!this.open) return;
    const { kind, text } = this.open;
    const { item, part, partEvent, textEvent } = KINDS[kind];
    this.emit(`${textEvent}.done`, { ...this.place(kind), text });
    this.emit(`${partEvent}.done`, { ...this.place(kind), part: part(text) });
    const ended = { id: this.form.ids[kind], status: 'completed', ...item([part(text)]) };
    this.emit('output_item.done', { output_index: this.done++, item: ended });
    this.open = undefined;
  }

  /** @param {Item} item */
  call(item) {
    const place = { item_id: item.id, output_index: this.done };
    const begun = { ...item, status: 'in_progress', arguments: '' };
    this.emit('output_item.added', { output_index: this.done, item: begun });
    this.emit('function_call_arguments.delta', { ...place, delta: item.arguments });
    this.emit('function_call_arguments.done', { ...place, name: item.name, arguments: item.arguments });
    this.emit('output_item.done', { output_index: this.done++, item });
  }

  token = (/** @type {import('../../embed.js').Token} */ { text, reasoning }) => {
    this.begin();
    if (reasoning) this.write('reasoning', reasoning);
    if (text) this.write('text', text);
  };

  /** @param {Answer} answer */
  end(answer) {
    const response = whole(answer, this.form);
    this.begin();
    this.close();
    for (const item of response.output) if (item.type === 'function_call') this.call(item);
    this.emit(response.status, { response });
  }

  /** @param {unknown} error */
  fail(error) {
    const { error: details } = errorOf(error);
    this.emit('error', { message: details.message, error: { ...details, code: details.type } });
  }
}

/**
 * @param {unknown} body
 * @param {{ model: string, created: number }} request
 * @param {(notice: string) => void} warn
 * @returns {import('./replies.js').Exchange}
 */
export function response(body, { model, created }, warn) {
  const form = {
    head: { id: randomId('resp_'), object: 'response', created_at: created, model },
    ids: { reasoning: randomId('rs_'), text: randomId('msg_') },
  };
  return {
    options: readBody(asChat(body), true, warn),
    whole: (answer) => whole(answer, form),
    events: (send) => new Events(send, form),
  };
}
