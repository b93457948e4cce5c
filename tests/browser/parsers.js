// The parsers that are written in JavaScript, for fuzzing. Each says whether it accepted the text, and whatever it throws
// is a finding.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

import { readLanes } from '../../www/embed/lanes.js';
import { REPORT } from '../../www/embed/report.js';
import { parseSaved } from '../../www/embed/saved-file.js';
import { parseRace, provenance, rateOf, setUpOf } from '../../www/embed/saved-race.js';
import { embedCode, link, readLink } from '../../www/embed/snippets.js';
import { FIXTURES } from './rig/paths.js';

function savedRace(json) {
  let race;
  try {
    race = parseRace(json, 'It');
  } catch (error) {
    assert.match(error.message, /^It (cannot be replayed|is in format version)/);
    return false;
  }
  return [provenance(race), ...race.lanes.flatMap((_, lane) => [rateOf(race, lane), setUpOf(race, lane)])].every(
    (text) => typeof text === 'string',
  );
}

function report(json) {
  try {
    return provenance(parseSaved(REPORT, json, 'It')).length > 0;
  } catch (error) {
    assert.match(error.message, /^It (cannot be shown|is in format version)/);
    return false;
  }
}

function linkText(text) {
  const [search, hash = ''] = text.split(/(?=#)/);
  const parameters = readLink({ search, hash });
  const known = [...new Map(parameters)].filter(([name]) => /^[a-z-]+$/.test(name));
  assert.deepEqual(new Map(readLink(new URL(link(known, 'https://example.org/')))), new Map(known));
  assert.equal(embedCode(known, 'https://example.org/').match(/[<>]/g).length, 8);
  return Boolean(readLanes(parameters));
}

export const PARSERS = {
  'saved-race': {
    parse: savedRace,
    rounds: 1500,
    good: JSON.stringify(JSON.parse(readFileSync(join(FIXTURES, 'race-v1.json'), 'utf8'))),
  },
  link: {
    parse: linkText,
    rounds: 4000,
    good: 'model=a/b&lanes=gpt2:int8@cpu;route=x:f32,m:remote@http://h/v1&seed=7&hub=/hub#prompt=Once+%C3%A9',
  },
  report: {
    parse: report,
    rounds: 1500,
    good: JSON.stringify(JSON.parse(readFileSync(join(FIXTURES, 'report-v1.json'), 'utf8'))),
  },
};

const WORDS = [
  'null',
  'true',
  '[]',
  '{}',
  '""',
  '-1',
  '1e999',
  '4294967296',
  '\ud800',
  '👍',
  '\0',
  '\n',
  '\r',
  '"',
  ',',
  ';',
  ':',
  '=',
  '%',
  '#',
  '&',
  '@',
  '<',
  '__proto__',
];

/** Returns a function that changes a text in a few places, the same for one seed. */
export function mutator(seed) {
  const below = (count) => (seed = (seed * 48_271) % (2 ** 31 - 1)) % count;
  return (text) => {
    const parts = text.match(/"[^"]*"|[\w.]+|[^]/g) ?? [];
    for (let changes = 1 + below(3); changes > 0; changes--) {
      const other = parts[below(parts.length)] ?? '';
      parts.splice(
        below(parts.length || 1),
        [0, 1, 1, below(9)][below(4)],
        ['', WORDS[below(WORDS.length)], WORDS[below(WORDS.length)], other, other.repeat(300)][below(5)],
      );
    }
    return parts.join('');
  };
}
