// The labs' page: their names, and the one that the link asks for.

import { element } from '../embed/dom.js';
import { showLinked } from '../embed/linked.js';
import { embedCode } from '../embed/snippets.js';
import { LABS } from './catalog.js';

const { lab: name, ...others } = showLinked({ lab: 'speculation' });
const lab = name.trim().toLowerCase();
// Lanes and lengths belong to one lab.
const shared = Object.entries(others).filter(([parameter]) => ['model', 'hub', 'backend', 'chat'].includes(parameter));
const links = [...LABS].map(([own, { title }]) => {
  const link = element('a', { href: `?${new URLSearchParams([['lab', own], ...shared])}` }, title);
  return Object.assign(link, { ariaCurrent: own === lab ? 'page' : null });
});
document.querySelector('nav')?.append(...links);
document.title = `${LABS.get(lab)?.title ?? 'Labs'}: Photofinish`;
document.querySelector('textarea')?.append(embedCode([['lab', lab], ...Object.entries(others)], location.href));
