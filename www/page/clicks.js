// For a button whose row goes away. The next row's button moves under the pointer, and would get a double click's second.

/** @param {() => unknown} act */
export const singleClick = (act) => (/** @type {MouseEvent} */ click) => click.detail > 1 || act();
