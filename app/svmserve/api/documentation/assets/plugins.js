// Where Swagger UI's own behaviour would mislead or stall a caller. Each export is one of its plugins.

const MOST_HIGHLIGHTED = 20_000; // characters: each token of highlighted text is an element of the page
const MOST_SHOWN = 200_000;
const FORM = "multipart/form-data";

// What Execute sends is what the route shows.
export function bodies({ React }) {
  const h = React.createElement;
  const typed = new Map();
  return {
    statePlugins: {
      oas3: {
        wrapActions: {
          // Swagger UI keeps one body for a route, and would carry a form's fields over into the JSON.
          setRequestContentType: (set, { oas3Actions, oas3Selectors }) => (change) => {
            const { pathMethod, value: type } = change;
            const before = oas3Selectors.requestContentType(...pathMethod);
            if (before && before !== type) {
              typed.set(`${pathMethod} ${before}`, oas3Selectors.requestBodyValue(...pathMethod));
              oas3Actions.setRequestBodyValue({ pathMethod, value: undefined });
              queueMicrotask(() => restore(oas3Actions, pathMethod, typed.get(`${pathMethod} ${type}`)));
            }
            return set(change);
          },
        },
      },
    },
    wrapComponents: {
      RequestBody: (Body) => (props) => h(Body, { ...props, key: props.contentType }),
      execute: (Execute, { oas3Selectors }) => (props) => {
        const [fault, setFault] = React.useState("");
        function check(event) {
          const route = event.target.closest(".opblock");
          const body = oas3Selectors.requestBodyValue(props.path, props.method);
          const found = lackOf(route, body) || (confirmed(route, props.operation) ? "" : "it was not confirmed");
          setFault(found && `Nothing was sent: ${found}.`);
          if (found) event.stopPropagation();
          // Swagger UI marks a bad parameter a moment later, and it may be off the screen.
          else setTimeout(() => route.querySelector(".invalid")?.focus(), 100);
        }
        return h(
          "div",
          { className: "checked" },
          fault && h("p", { role: "alert" }, fault),
          h("div", { onClickCapture: check }, h(Execute, props)),
        );
      },
    },
  };
}

function restore(actions, pathMethod, body) {
  if (typeof body === "string") actions.setRequestBodyValue({ pathMethod, value: body });
  else if (body?.map) actions.setRequestBodyValue({ pathMethod, value: body.map((field) => field.get("value")) });
}

// Swagger UI holds on to a file after its input is gone, and lets go of one on Reset while the input still names it.
function lackOf(route, body) {
  if (route.querySelector("textarea.body-param__text")?.value === "") return "the body is empty";
  const input = route.querySelector("input[type=file]");
  const held = body?.getIn?.(["file", "value"]) ?? body;
  if (!input || (input.files[0] && input.files[0] === held)) return "";
  input.value = "";
  input.focus();
  return "choose a file first";
}

// The examples' own model is no exception, since the guide trains the reader's file under that name too.
function confirmed(route, operation) {
  if (!operation.get("x-irreversible")) return true;
  const named = [...route.querySelectorAll("tr[data-param-in=path]")].map(
    (row) => `${row.dataset.paramName} "${row.querySelector("input").value}"`,
  );
  return confirm(`${operation.get("summary")}: ${named.join(", ")}. This cannot be undone. Go on?`);
}

// A form's options start empty, and only those that are filled in are sent.
export function forms({ React }) {
  const h = React.createElement;
  return {
    components: { ParameterIncludeEmpty: () => null },
    wrapComponents: {
      RequestBody: (Body) => (props) =>
        h(Body, props.contentType === FORM ? { ...props, fn: { ...props.fn, getSampleSchema: () => "" } } : props),
      JsonSchema_string: (Text) => (props) => {
        const id = React.useId();
        const words = props.schema?.get?.("examples");
        if (!words?.size) return h(Text, props);
        const { value, description: name, onChange } = props;
        const field = { type: "text", list: id, value: value ?? "", placeholder: name, "aria-label": name };
        return h(
          React.Fragment,
          null,
          h("input", { ...field, onChange: (event) => onChange(event.target.value) }),
          h("datalist", { id }, ...words.toArray().map((word) => h("option", { value: word }))),
        );
      },
    },
  };
}

// Rare parameters are folded away, a refusal takes one line, and a long answer cannot freeze the tab.
export function brevity({ React }) {
  const h = React.createElement;
  // They never fold again, since a value that is out of sight would still be sent.
  const unfolded = new Set();
  return {
    wrapComponents: {
      parameterRow: (Row) => (props) => {
        const [, redraw] = React.useState();
        const [label, route] = [props.param.get("x-fold"), String(props.pathMethod)];
        const button = h("button", { className: "btn", onClick: () => redraw(unfolded.add(route)) }, label);
        const fold = label && !unfolded.has(route) && h("tr", { className: "fold" }, h("td", { colSpan: 2 }, button));
        return h(React.Fragment, null, fold, h(Row, props));
      },
      response: (Response) => (props) =>
        h(Response, Number(props.code) < 400 ? props : { ...props, response: props.response.delete("content") }),
      SyntaxHighlighter: (Highlighter) => (props) => {
        const text = String(props.children);
        if (text.length <= MOST_HIGHLIGHTED) return h(Highlighter, props);
        const rest = text.length > MOST_SHOWN ? "\n… The rest is not shown. Copy or download gives the whole." : "";
        return h("pre", { className: `${props.className} plain` }, text.slice(0, MOST_SHOWN) + rest);
      },
    },
  };
}

// An answer comes into view, and the id of a job that was just started is filled in wherever a route asks for one.
export function answers({ React }) {
  const arrived = new Set();
  const setResponse = (set, { specActions, specSelectors }) => (path, method, response) => {
    if (path === "/train" && response.ok) {
      specSelectors.operations().forEach((route) => {
        const at = [route.get("path"), route.get("method")];
        if (at[0].startsWith("/jobs/{id}")) specActions.changeParam(at, "id", "path", response.body.id);
      });
    }
    arrived.add(`${method} ${path}`);
    return set(path, method, response);
  };
  const liveResponse = (Answer) => (props) => {
    const frame = React.useRef();
    React.useEffect(() => {
      if (!arrived.delete(`${props.method} ${props.path}`)) return;
      // Not if the reader has gone on to another route during a long wait.
      const { top, bottom } = frame.current.closest(".opblock").getBoundingClientRect();
      const answer = frame.current.querySelector(".live-responses-table");
      if (top < innerHeight && bottom > 0) answer.scrollIntoView({ block: "nearest" });
    }, [props.response]);
    return React.createElement("div", { ref: frame }, React.createElement(Answer, props));
  };
  return { statePlugins: { spec: { wrapActions: { setResponse } } }, wrapComponents: { liveResponse } };
}

// Swagger UI's resolver reads the whole document again for each route that is opened, which takes up to a second.
// Our documents refer only to their own schemas, and none of those to itself.
export function references() {
  const resolved = (part, schemas) => {
    if (part === null || typeof part !== "object") return part;
    if (Array.isArray(part)) return part.map((item) => resolved(item, schemas));
    const { $ref, ...rest } = part;
    const own = typeof $ref === "string" ? { ...schemas[$ref.split("/").pop()], ...rest, $$ref: $ref } : part;
    return Object.fromEntries(Object.entries(own).map(([key, value]) => [key, resolved(value, schemas)]));
  };
  const resolveSubtree = async (spec, path) => ({
    errors: [],
    spec: resolved(path.reduce((part, key) => part?.[key], spec), spec.components.schemas),
  });
  return { fn: { resolveSubtree } };
}
