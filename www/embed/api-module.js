// The JavaScript API's WebAssembly module, which reads options and loads lanes.

import { lazyModule } from './lazy-module.js';
import { IS_NODE, readOwnFile } from './node.js';

export const apiModule = lazyModule(
  () => import('../photofinish-api.js'),
  IS_NODE ? () => readOwnFile('photofinish-api_bg.wasm') : undefined,
);
