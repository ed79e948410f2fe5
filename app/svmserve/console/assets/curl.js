// A request is {method, path, query, json | file | file and fields, accept, saveAs}. Here it becomes an address and a
// curl line, and api.js sends the same object, so the line that a page shows is the request that it makes.

// Linux allows one argument of a command 128 KiB.
const LONGEST_ARGUMENT = 100_000;
const PLAIN = /^[\w%+=:,./@-]+$/;

// A terminal takes these for keys that were pressed, even inside quotes, and some of them run the line so far.
const CONTROL = /[\0-\t\v-\x1f\x7f]/g;

const printed = (control) => `'"$(printf '\\${control.charCodeAt(0).toString(8)}')"'`;
const quoted = (text) => (PLAIN.test(text) ? text : `'${text.replaceAll("'", "'\\''").replace(CONTROL, printed)}'`);

export function address({ path, query = [] }, base) {
  return base + path + (query.length ? `?${new URLSearchParams(query)}` : "");
}

export function curl(request, base, keyed) {
  const { method = "POST", json, file, fields, accept, saveAs } = request;
  const implied = json || file ? "POST" : "GET";
  const parts = [`curl ${method === implied ? "" : `-X ${method} `}${quoted(address(request, base))}`];
  if (keyed) {
    const key = request.path.startsWith("/predict") ? "${SVMSERVE_API_KEY:-$SVMSERVE_ADMIN_KEY}" : "$SVMSERVE_ADMIN_KEY";
    parts.push(`-H "Authorization: Bearer ${key}"`);
  }
  if (accept) parts.push(`-H ${quoted(`Accept: ${accept}`)}`);
  if (saveAs) parts.push(`--fail-with-body -o ${quoted(saveAs)}`);
  // To curl, a lone "-" is standard input.
  const name = file?.name === "-" ? "./-" : file?.name;
  if (fields) {
    // -F has a syntax of its own inside the shell's: commas and semicolons divide, and @ or < reads a file.
    parts.push(`-F ${quoted(`file=@${/^[\w./-]+$/.test(name) ? name : `"${name.replace(/["\\]/g, "\\$&")}"`}`)}`);
    for (const [key, value] of fields) {
      parts.push(`${/^[\w.,-]+$/.test(value) ? "-F" : "--form-string"} ${quoted(`${key}=${value}`)}`);
    }
  } else if (file) {
    parts.push("-H 'Content-Type: application/octet-stream'", `--data-binary ${quoted(`@${name}`)}`);
  } else if (json) {
    // The spaces let a long row wrap between its cells. JSON has no raw line break inside a string.
    const body = JSON.stringify(json, null, 1).replace(/,\n */g, ", ").replace(/\n */g, "").replaceAll("\x7f", "\\u007f");
    const long = new Blob([body]).size > LONGEST_ARGUMENT;
    parts.push("-H 'Content-Type: application/json'", long ? `-d @- <<'END'\n${body}\nEND` : `-d ${quoted(body)}`);
  }
  return parts.join(" \\\n  ");
}
