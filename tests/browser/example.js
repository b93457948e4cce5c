// A schema that leaves a tiny model some freedom, and still ends soon.

import Ajv from 'ajv';

export const SCHEMA = {
  type: 'object',
  properties: {
    name: { type: 'string', maxLength: 6 },
    kind: { enum: ['é👍', 'b'] },
    count: { type: ['integer', 'null'], minimum: -5, maximum: 99 },
    tags: { type: 'array', maxItems: 2, items: { type: 'string', pattern: '^[a-c]{1,2}$' } },
  },
  required: ['name', 'kind', 'count', 'tags'],
  additionalProperties: false,
};

const validate = new Ajv({ allowUnionTypes: true }).compile(SCHEMA);

export const fits = (text) => validate(JSON.parse(text));
