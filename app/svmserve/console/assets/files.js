// Choosing a file, and asking the server how it reads it.
import { byId, filledIn } from "./dom.js";

// The server previews at most half of this. The other formats keep their index at the end, or their size in front.
const HEAD_BYTES = 16 << 20;
const NEEDED_WHOLE = ["PAR1", "PK", "\xd0\xcf", "\x93NUM"];

// Calls `chosen` with a file for this form that is picked, or dropped anywhere on the page. Gives a function that does the same.
export function onFile(form, chosen) {
  const [zone, input] = [byId("drop"), byId("file")];
  const take = (file) => {
    if (!file) return;
    byId("file-name").textContent = file.name;
    zone.classList.add("chosen");
    chosen(file);
    form.dispatchEvent(new Event("input"));
  };
  const picked = () => {
    take(input.files[0]);
    // So that the same file can be picked again once it has been corrected.
    input.value = "";
  };
  input.addEventListener("change", picked);
  // On a slow link, a file can be picked before this script has arrived.
  queueMicrotask(picked);
  for (const kind of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(kind, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      zone.classList.toggle("over", kind === "dragover");
      if (kind === "drop") take(event.dataTransfer.files[0]);
    });
  }
  return take;
}

export async function headOf(file) {
  const start = String.fromCharCode(...new Uint8Array(await file.slice(0, 4).arrayBuffer()));
  return NEEDED_WHOLE.some((mark) => start.startsWith(mark)) ? file : new File([file.slice(0, HEAD_BYTES)], file.name);
}

export const readingOptions = (form) => filledIn(form).filter(([name]) => form.elements[name].closest("#reading"));
