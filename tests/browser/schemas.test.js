// Finished answers against validators that are not ours: Ajv for JSON Schemas, and zod for its own.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';

import Ajv from 'ajv/dist/2020.js';
import { z } from 'zod';

import { load } from '../../dist/api.js';
import { TINY } from './rig/paths.js';

let lane;
before(async () => (lane = await load({ model: TINY })));
after(() => lane.dispose());

/** The tiny model is random, so at this temperature it wanders over all that the mask allows. */
const answer = (schema, seed) =>
  lane.generate({ prompt: 'A', schema, temperature: 3, topK: 0, topP: 1, seed, maxTokens: 120 });

const ajv = new Ajv({ strict: false, validateFormats: false });
const string = (pattern) => ({ type: 'string', pattern, maxLength: 4 });
const bits = { type: 'array', items: { enum: [0, 1] }, maxItems: 3 };

test('an answer stops with "end" just if it validates, and otherwise names its fault', async () => {
  const stops = { end: 0, invalid: 0 };
  for (const rule of [
    { type: 'number', exclusiveMinimum: 0, maximum: 0.5 },
    { type: 'number', minimum: -0.5, exclusiveMaximum: 0 },
    { type: 'number', exclusiveMinimum: -1.5, exclusiveMaximum: 2.25 },
    { type: 'integer', exclusiveMinimum: 0, maximum: 40, multipleOf: 3 },
    { oneOf: [{ const: 1 }, { const: 2 }, { const: 2.5 }] },
    { oneOf: [{ enum: [1, 2] }, { enum: [2, 3] }] },
    { enum: [1, 2, 3], not: { const: 2 } },
    { ...bits, uniqueItems: true },
    { ...bits, contains: { const: 1 } },
    string('^[^"]{2}$'),
    string('^[^\\\\a-z]+$'),
    string('^(?!.*aa)[ab]+$'),
    string('^([ab])\\1$'),
    {
      propertyNames: { enum: ['a', 'b'] },
      additionalProperties: { const: 1 },
      type: 'object',
      dependentRequired: { a: ['b'] },
    },
  ]) {
    const schema = { type: 'object', properties: { field: rule }, required: ['field'], additionalProperties: false };
    for (let seed = 1; seed <= 25; seed++) {
      const { text, stop, fault } = await answer(schema, seed);
      if (!(stop in stops)) continue;
      stops[stop]++;
      assert.equal(stop === 'end', ajv.validate(schema, JSON.parse(text)), `${text} for ${JSON.stringify(rule)}`);
      assert.equal(fault?.includes('field “field'), stop === 'end' ? undefined : true);
    }
  }
  assert.ok(stops.end > 150 && stops.invalid > 20, JSON.stringify(stops));
});

test('what zod writes for its usual types is followed', async () => {
  const small = z.int().min(0).max(9);
  const kind = (value) => z.object({ kind: z.literal(value) });
  const formats =
    'email uuid guid url emoji base64 base64url nanoid cuid cuid2 ulid ipv4 ipv6 cidrv4 e164 jwt hostname hex';
  let ended = 0;
  for (const type of [
    ...formats.split(' ').map((name) => z[name]()),
    ...['date', 'time', 'datetime', 'duration'].map((name) => z.iso[name]()),
    z.string().startsWith('a').max(3),
    z.string().includes('a').endsWith('b').max(3),
    z.string().lowercase().max(3),
    z.number().positive().max(0.5),
    z.record(z.string(), small),
    z.record(z.enum(['a', 'b']), small),
    z.tuple([z.boolean(), small]),
    z.discriminatedUnion('kind', [kind(1), kind(2)]),
    z.templateLiteral(['a', z.boolean()]),
    z.never().optional(),
    small.nullable().default(1),
  ]) {
    const whole = z.object({ field: type });
    for (const seed of [1, 2, 3]) {
      const { text, stop } = await answer(z.toJSONSchema(whole), seed);
      // A JSON Schema says less of the first two than zod knows, and what an emoji is depends on the version of Unicode.
      if (stop !== 'end' || ['jwt', 'url', 'emoji'].includes(type.format)) continue;
      assert.ok(whole.safeParse(JSON.parse(text)).success, `${text} for ${type.format ?? type.type}`);
      ended++;
    }
  }
  assert.ok(ended > 50, `${ended}`);
});

test('what Pydantic writes for its usual types is followed', async () => {
  const formats = 'date date-time time duration uuid uuid4 email uri path password binary ipvanyaddress';
  const decimal = { type: 'string', pattern: '^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$' };
  const node = { $ref: '#/$defs/Node' };
  const $defs = {
    Node: { type: 'object', title: 'Node', properties: { next: { anyOf: [node, { type: 'null' }], default: null } } },
    Size: { type: 'string', enum: ['s', 'l'] },
  };
  for (const rule of [
    ...formats.split(' ').map((format) => ({ type: 'string', format })),
    { anyOf: [{ type: 'number' }, decimal] },
    { type: 'array', items: { type: 'boolean' }, uniqueItems: true },
    { type: 'object', propertyNames: { $ref: '#/$defs/Size' }, additionalProperties: { type: 'integer' } },
    { oneOf: [node, { $ref: '#/$defs/Size' }], discriminator: { propertyName: 'kind' } },
    { ...node, description: 'The next one' },
  ]) {
    const schema = { type: 'object', properties: { field: rule }, required: ['field'], $defs };
    const { text, stop } = await answer(schema, 1);
    assert.match(text, /^\s?\{\s*"field"/);
    assert.ok(stop !== 'end' || ajv.validate(schema, JSON.parse(text)), text);
  }
});
