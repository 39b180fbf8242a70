// Links within a page, such as #forecasts?series=2&first=10&last=12. They live in the address, so Back and bookmarks work.

import { byId } from "./dom.js";

const listeners = new Map();

/** `listener(choices)` gets the link's URLSearchParams, before the page scrolls to the element of this id. */
export const onLink = (id, listener) => listeners.set(id, listener);
export const choicesOf = (link) => new URLSearchParams(link.split("?")[1]);

export function follow(link) {
  if (location.hash === link) open();
  else location.hash = link;
}

export async function followLinks() {
  addEventListener("hashchange", open);
  addEventListener("click", ({ target }) => target.closest("a")?.hash === location.hash && open());
  await open();
}

async function open() {
  const [id, choices] = location.hash.slice(1).split("?");
  if (choices === undefined) return;
  await listeners.get(id)?.(choicesOf(location.hash));
  byId(id)?.scrollIntoView();
}
