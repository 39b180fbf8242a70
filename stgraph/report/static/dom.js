// Elements. Text only ever goes in as text, so a tag's name cannot act as markup.

export const byId = (id) => document.getElementById(id);

export function html(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}
