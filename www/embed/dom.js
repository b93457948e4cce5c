// Makes elements for what is drawn without the Leptos module. Text is only ever added as text.

/**
 * @template {keyof HTMLElementTagNameMap} Name
 * @param {Name} name
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
export function element(name, attributes = {}, ...children) {
  const made = document.createElement(name);
  for (const [attribute, value] of Object.entries(attributes)) made.setAttribute(attribute, value);
  made.append(...children);
  return made;
}

/**
 * @param {string} label
 * @param {(click: MouseEvent) => unknown} onPress
 */
export function button(label, onPress, kind = '') {
  const made = element('button', { type: 'button', part: 'button', class: kind }, label);
  made.addEventListener('click', onPress);
  return made;
}

/** @param {unknown} error */
export function errorLine(error) {
  return element('p', { class: 'error', role: 'alert' }, error instanceof Error ? error.message : String(error));
}

/**
 * Calls back once, when the target comes into view.
 * @param {Element} target
 * @param {() => unknown} onSeen
 */
export function whenSeen(target, onSeen) {
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    onSeen();
  });
  observer.observe(target);
  return observer;
}
