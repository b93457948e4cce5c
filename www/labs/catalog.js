// The labs, by the name that a link or a tag gives. Each is loaded only when it is shown.

/** @type {Map<string, { title: string, load: () => Promise<{ default: import('./lab.d.ts').Lab<any> }> }>} */
export const LABS = new Map(
  Object.entries({
    speculation: { title: 'Speculation', load: () => import('./speculation.js') },
    batching: { title: 'Batching', load: () => import('./batching.js') },
    'best-of': { title: 'Best of N', load: () => import('./best-of.js') },
    refine: { title: 'Draft and refine', load: () => import('./refine.js') },
    routing: { title: 'Routing', load: () => import('./routing.js') },
    'memory-wall': { title: 'The memory wall', load: () => import('./memory-wall.js') },
    'worth-it': { title: 'Is fast worth it?', load: () => import('./worth-it.js') },
  }),
);
