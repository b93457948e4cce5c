import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['dist', 'gpu-bundle', 'site', 'target', 'www/generated'] },
  js.configs.recommended,
  { files: ['www/**'], languageOptions: { globals: { ...globals.browser, ...globals.worker } } },
  // Tests and benchmarks run in Node, and send functions to the page.
  { ignores: ['www/**'], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
