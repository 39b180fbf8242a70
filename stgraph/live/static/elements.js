// Changing the page in place, so that a poll takes away neither the focus, a selection nor a click.

import { byId, html } from "./shared/dom.js";

export const PRIORITIES = { high: "▲", medium: "◆", low: "●" };

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const percent = (share) => (share < 0.01 ? "under 1%" : share > 0.99 ? "over 99%" : `${Math.round(100 * share)}%`);
export const note = (...parts) => html("span", { class: "note" }, parts.filter(Boolean).join(" · "));

export function badge(priority, text = capital(priority)) {
  return html("span", { class: "badge", "data-priority": priority }, `${PRIORITIES[priority]} ${text}`);
}

/** Gives an element these children, unless it has the like already. */
export function fill(element, ...children) {
  const wanted = html("div", {}, ...children);
  if (wanted.innerHTML !== element.innerHTML) element.replaceChildren(...wanted.childNodes);
}

/** An element with nothing to say is hidden. */
export function say(id, text) {
  fill(byId(id), text);
  byId(id).hidden = !text;
}

/** One child for each item: `create(item)` makes it once, and `update(child, item)` keeps it current. */
export function showEach(parent, items, keyOf, create, update, remove = () => {}) {
  const focused = document.activeElement;
  const before = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  items.forEach((item, place) => {
    const key = String(keyOf(item)), child = before.get(key) ?? create(item);
    before.delete(key);
    child.dataset.key = key;
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
    update(child, item);
  });
  for (const child of [...parent.children].slice(items.length)) {
    remove(child);
    child.remove();
  }
  if (focused !== document.activeElement) (focused.isConnected ? focused : parent.querySelector("button"))?.focus({ preventScroll: true });
}

/** A list of { key, content, press?, pressed? }. A line that can be pressed is a button. */
export function showLines(list, lines) {
  const create = ({ press }) => html("li", {}, html(press ? "button" : "div"));
  showEach(list, lines, ({ key }) => key, create, ({ firstChild: line }, { content, press, pressed }) => {
    fill(line, ...content);
    line.onclick = press;
    line.ariaPressed = pressed ?? null;
  });
}
