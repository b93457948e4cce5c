// The widget in an iframe, for hosts that allow no scripts.

import { showLinked } from './linked.js';

showLinked();
