// Calls to the service.

import { byId, html, show } from "./dom.js";

let asking;

function askForToken() {
  asking ??= new Promise((resolve) => {
    const dialog = byId("token-dialog");
    dialog.returnValue = "";
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.setItem("token", byId("token").value);
      asking = undefined;
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  });
  return asking;
}

export async function call(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = { ...options.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The service can't be reached. Is it still running?");
  });
  if (response.status === 401 && (token !== sessionStorage.getItem("token") || (await askForToken()))) {
    return call(path, options);
  }
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw Object.assign(new Error(problem.detail ?? response.statusText), { status: response.status });
  }
  return response;
}

export const get = async (path) => (await call(path)).json();

export function upload(path, fields) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value) body.append(name, value);
  return call(path, { method: "POST", body });
}

export async function send(method, path, value) {
  return (await call(path, { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(value) })).json();
}

let lists = 0;

// Offers the graph's names as the user types. In a comma-separated list, it completes the last one.
export function complete(input, { kind = () => "", isList = false } = {}) {
  const list = html("datalist", { id: `completions-${lists++}` });
  input.setAttribute("list", list.id);
  input.setAttribute("autocomplete", "off");
  input.addEventListener("input", async () => {
    const typed = input.value;
    const start = isList ? typed.match(/^(.*,\s*)?/)[0] : "";
    const query = new URLSearchParams({ q: typed.slice(start.length), limit: 12, ...(kind() && { kind: kind() }) });
    const { entities } = await get(`v1/entities?${query}`).catch(() => ({ entities: [] }));
    if (input.value === typed) show(list, entities.map((entity) => html("option", { value: start + entity.label })));
  });
  return list;
}
