// The query box.

import { byId, entityLink, errorLine, hint, html, show } from "./dom.js";
import { call } from "./service.js";

const MOST_ROWS = 1000;
const ENTITY = "urn:rskg:entity:";
let latest;

function cell(term) {
  const isEntity = term?.type === "uri" && term.value.startsWith(ENTITY) && !term.value.includes("%");
  return html("td", {}, isEntity ? entityLink(term.value.slice(ENTITY.length)) : term?.value);
}

function table({ head, results, boolean }) {
  if (!results) return html("p", { class: "card" }, boolean ? "Yes" : "No");
  const rows = results.bindings;
  const shown = rows.slice(0, MOST_ROWS).map((row) => html("tr", {}, head.vars.map((name) => cell(row[name]))));
  return html("div", { class: "card" },
    hint(`${rows.length.toLocaleString()} row(s)${rows.length > MOST_ROWS ? `, of which the first ${MOST_ROWS} are shown` : ""}`),
    html("div", { class: "scroll", tabindex: 0 },
      html("table", {}, html("thead", {}, html("tr", {}, head.vars.map((name) => html("th", { scope: "col" }, name)))), html("tbody", {}, shown))));
}

export function startSparql() {
  byId("query").addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("sparql-form").requestSubmit();
  });
  byId("sparql-form").addEventListener("submit", async (event) => {
    event.preventDefault();
    show(byId("answer"), hint("Running…"));
    const headers = { "Content-Type": "application/sparql-query", Accept: "application/sparql-results+json" };
    const request = (latest = call("sparql", { method: "POST", headers, body: byId("query").value }));
    const answer = await request.then(async (response) => table(await response.json()), errorLine);
    if (request === latest) show(byId("answer"), answer);
  });
}
