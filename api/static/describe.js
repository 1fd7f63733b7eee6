// The form for a new category.

import { addLabel, classifyAll, hasImages } from "./classify.js";
import { byId, commaList, entityLink, errorLine, hint, html, show, words } from "./dom.js";
import { complete, get, send } from "./service.js";

let relations = [];

function addFactRow(preferred = "have") {
  const options = relations.map(({ name }) => html("option", { value: name, selected: name === preferred }, words(name)));
  const relation = html("select", { "aria-label": "Relation" }, options);
  const tail = html("input", { "aria-label": "What or how", maxlength: 200 });
  const kind = () => (relations[relation.selectedIndex]?.takes_attribute ? "attribute" : "");
  const remove = () => {
    row.remove();
    byId("add-fact").focus();
  };
  const row = html("div", { class: "fact-row" }, relation, tail, complete(tail, { kind }),
    html("button", { type: "button", class: "quiet", "aria-label": "Remove this fact", onclick: remove }, "×"));
  byId("facts").append(row);
  return relation;
}

function described() {
  const name = byId("name").value.trim();
  const facts = [...byId("facts").children].map((row) => [name, row.children[0].value, row.children[1].value.trim()]);
  return {
    name,
    definition: byId("definition").value.trim() || null,
    synonyms: commaList(byId("synonyms").value),
    facts: facts.filter((fact) => fact[2]),
  };
}

async function save(category, replace) {
  const address = `v1/categories/${encodeURIComponent(category.name)}`;
  try {
    const { notes } = await (replace ? send("PUT", address, category) : send("POST", "v1/categories", category));
    show(byId("describe-status"), html("p", {}, "Saved ", entityLink(category.name), " to the graph."), notes.slice(replace ? 0 : 1).map(hint));
    addLabel(category.name);
    classifyAll(null);
  } catch (error) {
    const isTaken = !replace && error.status === 409 && (await get(address).then((old) => old.name === category.name, () => false));
    const button = html("button", { type: "button", onclick: () => save(category, true) }, "Replace its words and facts");
    show(byId("describe-status"), errorLine(error), isTaken && button);
  }
}

export async function startDescribe() {
  byId("describe-form").addEventListener("input", () => show(byId("describe-status")));
  byId("add-fact").addEventListener("click", () => addFactRow().focus());
  byId("describe-form").addEventListener("submit", (event) => {
    event.preventDefault();
    if (event.submitter === byId("save")) return save(described(), false);
    show(byId("describe-status"), !hasImages() && hint("Now add an image to try it on."));
    classifyAll(described());
  });
  ({ relations } = await get("v1/relations").catch(() => ({ relations })));
  addFactRow();
  addFactRow("near");
}
