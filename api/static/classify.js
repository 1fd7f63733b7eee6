// Taking images in, and sending them to the service one at a time.

import { byId, commaList, errorLine, html, show } from "./dom.js";
import { Result } from "./result.js";
import { complete, get, upload } from "./service.js";

const MOST_CANDIDATES = 1000;

let results = [];
let draft = null;
let work = Promise.resolve();

export const hasImages = () => results.length > 0;

// `category` is a draft that competes with the others until it is saved.
export function classifyAll(category = draft) {
  draft = category;
  return enqueue(results);
}

export function addLabel(name) {
  const labels = commaList(byId("labels").value);
  if (labels.length && !labels.includes(name)) byId("labels").value = [...labels, name].join(", ");
}

function addFiles(files) {
  const added = [...files].map((file) => new Result(file));
  results = [...added, ...results];
  byId("results").prepend(...added.map((result) => result.node));
  location.hash = "classify";
  enqueue(added);
}

function enqueue(some) {
  for (const result of some) {
    const turn = (result.turn = Symbol());
    result.node.setAttribute("aria-busy", "true");
    work = work.then(async () => {
      if (result.turn !== turn || !results.includes(result)) return;
      await examine(result);
      result.node.setAttribute("aria-busy", result.turn !== turn);
      const left = byId("results").querySelectorAll('[aria-busy="true"]').length;
      show(byId("classify-status"), left ? `${left} to go…` : draft && `With your draft of “${draft.name}”.`);
    });
  }
  return work;
}

async function examine(result) {
  const image = { image: result.file, bands: byId("bands").value.trim() };
  const answer = async (path, fields) => (await (await upload(path, { ...image, ...fields })).json()).results[0];
  try {
    result.image.src = URL.createObjectURL(await (await upload("v1/preview", image)).blob());
    const model = byId("model").selectedOptions[0];
    const fields = { model: model?.value, explain: model?.dataset.explains, top: 5, labels: await labels() };
    result.showRanks(await answer("v1/classify", { ...fields, categories: draft && JSON.stringify([draft]) }));
  } catch (error) {
    return result.showError(result.ranks, error);
  }
  const asked = { labels: byId("tag-labels").value.trim(), heat_maps: true };
  if (result.tagged === image.bands + asked.labels) return;
  try {
    result.showTags(await answer("v1/tag", asked), Boolean(asked.labels));
    result.tagged = image.bands + asked.labels;
  } catch (error) {
    result.showError(result.tags, error);
  }
}

// A draft alone would be the only candidate, and win every time.
async function labels() {
  const typed = byId("labels").value.trim();
  if (typed || !draft) return typed;
  const { entities } = await get(`v1/entities?kind=scene&limit=${MOST_CANDIDATES - 1}`);
  return JSON.stringify(entities.map((entity) => entity.label));
}

export async function startClassify() {
  byId("labels").after(complete(byId("labels"), { kind: () => "scene", isList: true }));
  byId("files").addEventListener("change", ({ target }) => {
    addFiles(target.files);
    target.value = "";
  });
  addEventListener("paste", ({ clipboardData }) => clipboardData.files.length && addFiles(clipboardData.files));
  for (const name of ["dragover", "dragleave", "drop"]) {
    addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      byId("drop").classList.toggle("over", name === "dragover");
      if (name === "drop") addFiles(event.dataTransfer.files);
    });
  }
  byId("classify-form").addEventListener("submit", (event) => {
    event.preventDefault();
    hasImages() ? classifyAll(null) : byId("files").click();
  });
  byId("clear").addEventListener("click", () => {
    results = [];
    for (const id of ["results", "classify-status"]) show(byId(id));
  });
  try {
    const models = (await get("v1/models")).data.filter((model) => model.task === "classify");
    show(byId("model"), models.map((model) => html("option", { value: model.id, "data-explains": model.explains }, model.id)));
  } catch (error) {
    show(byId("classify-status"), errorLine(error));
  }
}
