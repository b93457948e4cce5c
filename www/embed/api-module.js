// The module that reads the options of the JavaScript API.

import { lazyModule } from './lazy-module.js';
import { IS_NODE, readOwnFile } from './node.js';

export const planner = lazyModule(
  () => import('../photofinish-api.js'),
  IS_NODE ? () => readOwnFile('photofinish-api_bg.wasm') : undefined,
);
