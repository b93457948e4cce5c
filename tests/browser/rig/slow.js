// For a test that takes half a minute or more, mostly on the software adapter.

export const SLOW = { skip: !process.env.PHOTOFINISH_SLOW_TESTS && 'it is slow; set PHOTOFINISH_SLOW_TESTS=1' };
