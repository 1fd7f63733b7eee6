// Every string becomes a text node or an attribute, so users' text is never read as markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return show(node, children);
}

export function show(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const errorLine = (error) => html("p", { class: "error", role: "alert" }, error.message);
export const hint = (text) => html("p", { class: "hint" }, text);
export const words = (name) => name.replaceAll("_", " ");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const entityAddress = (name) => `#explore/${encodeURIComponent(name)}`;
export const entityLink = (name, attributes = {}) => html("a", { href: entityAddress(name), ...attributes }, words(name));
export const commaList = (text) => text.split(",").map((part) => part.trim()).filter(Boolean);
