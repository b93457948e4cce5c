// The Leptos module.

import { lazyModule } from './lazy-module.js';

export const runtime = lazyModule(() => import('../photofinish-page.js'));
