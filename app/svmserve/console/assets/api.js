// Calls to this server.
import { address, curl } from "./curl.js";

export const base = location.origin + document.body.dataset.root;

export class Refusal extends Error {
  // The status is 0 if no answer came.
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function showCurl(within, request) {
  within.querySelector(".curl pre").textContent = curl(request, base, "keyed" in document.body.dataset);
}

// Gives the finished XMLHttpRequest, whose response is a Blob. Unlike fetch, it tells how an upload is going.
export async function send(request, { onUpload, seconds = 0 } = {}) {
  const call = new XMLHttpRequest();
  call.open(request.method ?? "POST", address(request, base));
  Object.assign(call, { responseType: "blob", timeout: 1000 * seconds });
  // With this header, which no other site can send, the browser's password opens the API.
  call.setRequestHeader("X-Svmserve-Console", "1");
  if (request.accept) call.setRequestHeader("Accept", request.accept);
  if (onUpload) call.upload.onprogress = (event) => onUpload(event.loaded / event.total);
  await new Promise((resume) => {
    call.onloadend = resume;
    call.send(bodyOf(request));
  });
  if (call.status < 200 || call.status > 299) throw new Refusal(call.status, await reason(call, request));
  return call;
}

export async function ask(request, options) {
  return JSON.parse(await (await send(request, options)).response.text());
}

function bodyOf({ json, file, fields }) {
  if (json) return new Blob([JSON.stringify(json)], { type: "application/json" });
  if (!fields) return file ? new Blob([file], { type: "application/octet-stream" }) : null;
  const form = new FormData();
  form.append("file", file);
  for (const [name, value] of fields) form.append(name, value);
  return form;
}

async function reason(call, { file }) {
  if (call.status === 0) return `the server does not answer${file ? ", or the file changed after you chose it" : ""}`;
  if (call.status === 401) return "the server no longer takes this key: reload the page to sign in again";
  // A proxy's refusal is no JSON.
  const problem = await call.response.text().then(JSON.parse).catch(() => null);
  return problem?.detail ?? `the server or its proxy answered ${call.status} ${call.statusText}`.trim();
}
