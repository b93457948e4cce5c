// A reporter for `node --test` that lists only the skipped tests, for the end of scripts/test.

/** @param {AsyncIterable<import('node:test/reporters').TestEvent>} events */
export default async function* skipped(events) {
  for await (const { type, data } of events) {
    if (type === 'test:pass' && data.skip) yield `${data.name}: ${data.skip === true ? 'skipped' : data.skip}\n`;
  }
}
