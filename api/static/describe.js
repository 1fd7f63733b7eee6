// The form that describes a category: a new one, or one that the graph has.

import { addLabel, classifyAll, hasImages } from "./classify.js";
import { byId, entityLink, errorLine, hint, html, show, words } from "./dom.js";
import { complete, get, send } from "./service.js";

// Before a relation's name, it says that the category is the fact's tail: "ship dock_at harbor".
const INCOMING = "^";
const NOTHING = { definition: "", synonyms: [], facts: [], othersFacts: [] };

let relations = [];
// The fields as the graph has them, if it has the category.
let saved = NOTHING;
let loading = Promise.resolve();

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const without = (list, unwanted) => list.filter((item) => !unwanted.some((other) => same(item, other)));
const nameKey = (name) => name.normalize("NFKC").toLowerCase().replace(/[\s_\-\u2010-\u2015]/g, "");
const address = (name) => `v1/categories/${encodeURIComponent(name)}`;

// As in CSV, a name with a comma stands in quotation marks.
const joinNames = (names) => names.map((name) => (/[,"]/.test(name) ? `"${name.replaceAll('"', '""')}"` : name)).join(", ");

function splitNames(text) {
  const found = [...text.matchAll(/\s*"((?:[^"]|"")*)"\s*(?=,|$)|[^,]+/g)];
  return found.map(([plain, quoted]) => (quoted?.replaceAll('""', '"') ?? plain).trim()).filter(Boolean);
}

function addFactRow([chosen, name] = ["have", ""]) {
  const option = (value, text) => html("option", { value, selected: value === chosen }, text);
  const relation = html("select", { "aria-label": "Relation" },
    html("optgroup", { label: "It … something" }, relations.map(({ name }) => option(name, words(name)))),
    html("optgroup", { label: "Something … it" }, relations.map(({ name }) => option(INCOMING + name, `${words(name)} it`))));
  const other = html("input", { "aria-label": "What or how", maxlength: 200, value: name });
  const kind = () => (relations[relation.selectedIndex]?.takes_attribute ? "attribute" : "");
  const remove = () => {
    row.remove();
    byId("add-fact").focus();
  };
  const row = html("div", { class: "fact-row" }, relation, other, complete(other, { kind }),
    html("button", { type: "button", class: "quiet", "aria-label": "Remove this fact", onclick: remove }, "×"));
  byId("facts").append(row);
  return relation;
}

// Here a fact is a relation and the name at its other end.
function readFields() {
  const rows = [...byId("facts").children].map((row) => [row.children[0].value, row.children[1].value.trim()]);
  return {
    definition: byId("definition").value.trim(),
    synonyms: splitNames(byId("synonyms").value),
    facts: rows.filter(([, other]) => other),
  };
}

function showFacts(facts) {
  show(byId("facts"));
  for (const fact of facts.length ? facts : [["have", ""], ["near", ""]]) addFactRow(fact);
}

function described() {
  const name = byId("name").value.trim();
  const { definition, synonyms, facts } = readFields();
  const triple = ([relation, other]) => (relation.startsWith(INCOMING) ? [other, relation.slice(1), name] : [name, relation, other]);
  return { name, definition: definition || null, synonyms, facts: facts.map(triple) };
}

// Null if the graph has no category of this name. A synonym is free to become a category of its own.
async function fetchSaved(name) {
  const { entities } = await get(`v1/entities?${new URLSearchParams({ q: name, kind: "scene" })}`);
  const entity = entities.find((entity) => [entity.name, entity.label].map(nameKey).includes(nameKey(name)));
  if (!entity) return null;
  const { definition, synonyms, facts } = await get(address(entity.name));
  const row = ([head, relation, tail]) => (head === entity.name ? [relation, words(tail)] : [INCOMING + relation, words(head)]);
  // "beach near harbor" describes the beach, so it is not the harbor's to change.
  const othersFacts = without((await get(`v1/entities/${encodeURIComponent(entity.name)}`)).facts, facts);
  return { definition: definition?.replace(/\r\n?/g, "\n") ?? "", synonyms, facts: facts.map(row), othersFacts };
}

// Shows what is saved under the name, in place of the last category's. What the user has typed stays.
async function load() {
  const name = byId("name").value.trim();
  const found = (name && (await fetchSaved(name))) || NOTHING;
  const typed = readFields();
  const merged = (field) => [...found[field], ...without(typed[field], [...saved[field], ...found[field]])];
  if (found === saved) return;
  if (!typed.definition || typed.definition === saved.definition) {
    byId("definition").value = found.definition;
    if (document.activeElement === byId("definition")) byId("definition").select();
  }
  byId("synonyms").value = joinNames(merged("synonyms"));
  showFacts(merged("facts"));
  saved = found;
  show(byId("describe-title"), found === NOTHING ? "Describe a category" : `Edit “${name}”`);
  const others = found.othersFacts.map((fact) => words(fact.join(" "))).join("; ");
  show(byId("others-facts"), others && `Facts of other categories, which you can edit under their names: ${others}.`);
  const isReplaced = found.definition && found.definition !== readFields().definition;
  show(byId("saved-definition"), isReplaced && `Saving replaces its definition: “${found.definition}”`);
}

function queueLoad() {
  // After a failure, Save can only add a category, and so overwrites nothing.
  loading = loading.then(load).catch((error) => {
    saved = NOTHING;
    show(byId("describe-status"), errorLine(error));
  });
  return loading;
}

async function save() {
  const category = described();
  const fields = readFields();
  const isNew = saved === NOTHING;
  // Only what was edited is sent, so that the rest stays as it is now, whoever has changed it.
  const changes = Object.entries(category).filter(([field]) => field in fields && !same(fields[field], saved[field]));
  try {
    const { notes } = await (isNew ? send("POST", "v1/categories", category) : send("PATCH", address(category.name), Object.fromEntries(changes)));
    saved = fields;
    await queueLoad();
    show(byId("describe-status"), html("p", {}, "Saved ", entityLink(category.name), " to the graph."), notes.map(hint));
    addLabel(category.name);
    classifyAll(null);
  } catch (error) {
    if (isNew && error.status === 409) await queueLoad(); // someone else may just have added it
    show(byId("describe-status"), errorLine(error));
  }
}

async function start() {
  ({ relations } = await get("v1/relations").catch(() => ({ relations })));
  showFacts([]);
}

export function startDescribe() {
  loading = start();
  byId("name").after(complete(byId("name"), { kind: () => "scene" }));
  byId("name").addEventListener("change", queueLoad);
  byId("describe-form").addEventListener("input", () => show(byId("describe-status")));
  byId("add-fact").addEventListener("click", () => addFactRow().focus());
  byId("describe-form").addEventListener("submit", async (event) => {
    event.preventDefault();
    await loading;
    if (event.submitter === byId("save")) return save();
    show(byId("describe-status"), !hasImages() && hint("Now add an image to try it on."));
    classifyAll(described());
  });
}
