// One entity, with its neighbours to click on.

import { byId, entityAddress, entityLink, errorLine, hint, html, show, svg, words } from "./dom.js";
import { complete, get } from "./service.js";

const MOST_DRAWN = 18;
const MOST_LISTED = 200;
let wanted;

export async function showEntity(name) {
  wanted = name;
  const address = `v1/entities/${encodeURIComponent(name)}`;
  try {
    const entity = await get(address);
    // An entity without facts has no vector, and so neither of these.
    const [{ similar = [] }, { suggestions = [] }] = await Promise.all(
      [`similar?top=8&kind=${entity.kind}`, "suggestions?top=6"].map((part) => get(`${address}/${part}`).catch(() => ({}))));
    if (wanted !== name) return;
    const hadFocus = byId("entity").contains(document.activeElement);
    show(byId("entity"), entityView(entity, similar, suggestions));
    if (hadFocus) byId("entity").querySelector("h2").focus();
  } catch (error) {
    if (wanted === name) show(byId("entity"), errorLine(error));
  }
}

function entityView(entity, similar, suggestions) {
  const part = (title, items, content) => items.length > 0 && html("div", { class: "stack tight" }, html("h3", {}, title), content);
  const chips = (title, names) => part(title, names, html("div", { class: "chips" }, names.map((name) => entityLink(name, { class: "chip link" }))));
  const end = (name) => (name === entity.name ? words(name) : entityLink(name));
  const facts = (title, list) => part(title, list, html("ul", {}, list.slice(0, MOST_LISTED).map(([head, relation, tail, reason]) =>
    html("li", {}, end(head), " ", html("span", { class: "hint" }, words(relation)), " ", end(tail), reason && hint(words(reason))))));
  return html("div", { class: "entity" },
    html("div", { class: "card" },
      html("h2", { tabindex: -1 }, entity.label),
      hint([entity.kind, entity.synonyms.length && `also ${entity.synonyms.join(", ")}`].filter(Boolean).join(" · ")),
      entity.definition && html("p", {}, entity.definition),
      entity.facts.length > 0 && star(entity)),
    html("div", { class: "card stack" },
      chips("Similar", similar.map((neighbour) => neighbour.name)),
      chips("A kind of", entity.broader),
      chips("Kinds of it", entity.narrower),
      facts(`Facts (${entity.facts.length})`, entity.facts) || hint("The graph has no facts about it."),
      facts("Suggested, not in the graph", suggestions.map(({ head, relation, tail, reason }) => [head, relation, tail, reason]))));
}

function star(entity) {
  const edges = new Map();
  for (const [head, relation, tail] of entity.facts) {
    const other = head === entity.name ? tail : head;
    if (!edges.has(other)) edges.set(other, head === entity.name ? words(relation) : `${words(relation)} it`);
  }
  const spokes = [...edges].slice(0, MOST_DRAWN).map(([name, relation], place, all) => {
    const angle = (2 * Math.PI * (place + 0.25)) / all.length;
    return { name, relation, x: 285 * Math.sin(angle), y: -200 * Math.cos(angle) * (place % 2 && all.length > 12 ? 0.8 : 1) };
  });
  return svg("svg", { viewBox: "-370 -230 740 460", role: "group", "aria-label": "Its neighbours" },
    spokes.map(({ x, y }) => svg("line", { x2: x, y2: y })),
    spokes.map(({ x, y, relation }) => svg("text", { class: "relation", x: 0.55 * x, y: 0.55 * y }, relation)),
    spokes.map(({ name, x, y }) => svg("a", { href: entityAddress(name), class: entity.kinds[name] }, node(words(name), x, y))),
    svg("g", { class: "centre" }, node(entity.label, 0, 0)));
}

function node(label, x, y) {
  const text = label.length > 19 ? `${label.slice(0, 18)}…` : label;
  const width = 7.6 * text.length + 20;
  return [svg("title", {}, label), svg("rect", { x: x - width / 2, y: y - 14, width, height: 28, rx: 14 }), svg("text", { x, y }, text)];
}

export function startExplore() {
  byId("search").after(complete(byId("search")));
  byId("search-form").addEventListener("submit", (event) => {
    event.preventDefault();
    location.hash = entityAddress(byId("search").value.trim());
  });
}

export async function firstEntity() {
  const { entities } = await get("v1/entities?kind=scene").catch(() => ({ entities: [] }));
  return (entities.find((entity) => entity.name === "harbor") ?? entities[0])?.name;
}
