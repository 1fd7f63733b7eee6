// The address picks the section, so that links and the back button work.

import { startClassify } from "./classify.js";
import { startDescribe } from "./describe.js";
import { byId } from "./dom.js";
import { firstEntity, showEntity, startExplore } from "./explore.js";
import { startSparql } from "./sparql.js";

async function route() {
  const [section, name] = location.hash.slice(1).split("/");
  const current = byId(`${section}-view`) ? section : "classify";
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = link.hash === `#${current}`;
    byId(`${link.hash.slice(1)}-view`).hidden = !isCurrent;
    link.ariaCurrent = isCurrent ? "page" : null;
  }
  if (current !== "explore" || (!name && byId("entity").firstChild)) return;
  const entity = name ? decodeURIComponent(name) : await firstEntity();
  if (entity) showEntity(entity);
}

startClassify();
startDescribe();
startExplore();
startSparql();
addEventListener("hashchange", route);
route();
