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
          const body = oas3Selectors.requestBodyValue(props.path, props.method);
          const found = faultOf(event.target.closest(".opblock"), body);
          setFault(found);
          if (found) event.stopPropagation();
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
function faultOf(route, body) {
  const input = route.querySelector("input[type=file]");
  const held = body?.getIn?.(["file", "value"]) ?? body;
  if (!input || (input.files[0] && input.files[0] === held)) return "";
  input.value = "";
  input.focus();
  return "Nothing was sent: choose a file first.";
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

// A refusal takes one line, and a long answer cannot freeze the tab.
export function brevity({ React }) {
  const h = React.createElement;
  return {
    wrapComponents: {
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

// The id of a job that was just started is filled in wherever a route asks for one.
export function followJobs() {
  const setResponse = (set, { specActions, specSelectors }) => (path, method, response) => {
    if (path === "/train" && response.ok) {
      specSelectors.operations().forEach((route) => {
        const at = [route.get("path"), route.get("method")];
        if (at[0].startsWith("/jobs/{id}")) specActions.changeParam(at, "id", "path", response.body.id);
      });
    }
    return set(path, method, response);
  };
  return { statePlugins: { spec: { wrapActions: { setResponse } } } };
}
