// What the page adds for a model's own document. Names and levels are the user's, so they only ever become text nodes.

const MOST_COLUMNS = 200;
const MOST_LEVELS = 30;

// Swagger UI takes minutes over thousands of properties. Its copy has fewer, and the example row stays whole.
export function abridged(spec) {
  const copy = structuredClone(spec);
  const row = copy.components.schemas.Row;
  if (row) {
    row.required = row.required.slice(0, MOST_COLUMNS);
    row.properties = Object.fromEntries(Object.entries(row.properties).slice(0, MOST_COLUMNS));
  }
  // As text, the example is left alone: Swagger UI would take a column called $ref for a reference.
  for (const item of Object.values(copy.paths)) {
    const body = item.post?.requestBody?.content["application/json"];
    if (body?.example) body.example = JSON.stringify(body.example, null, 2);
  }
  return copy;
}

// A Swagger UI plugin: the model's columns and answers, as a table under the introduction.
export const columns = (spec) => ({ React }) => {
  const h = React.createElement;
  const { schemas } = spec.components;
  if (!schemas.Label) return {};
  const row = schemas.Instances.properties.instances.items.anyOf[0];
  const cells = row.$ref ? named(schemas.Row) : listed(row);
  const line = (name, schema) => h("tr", null, h("th", { scope: "row" }, name), h("td", null, values(schema, schemas)));
  const table = h(
    "table",
    null,
    h("thead", null, h("tr", null, h("th", null, `Column (${cells.length.toLocaleString("en")})`), h("th", null, "Takes"))),
    h("tbody", null, ...cells.slice(0, MOST_COLUMNS).map((cell) => line(...cell))),
  );
  const more = cells.length > MOST_COLUMNS ? `It has all ${cells.length.toLocaleString("en")} columns.` : "";
  const section = h(
    "section",
    { className: "columns" },
    h("div", { tabIndex: 0, role: "region", "aria-label": "Columns" }, table),
    h("p", null, h("b", null, "Predicts: "), values(schemas.Label, schemas)),
    h("p", null, h("a", { href: download(spec), download: "openapi.json" }, "Save the OpenAPI document"), " to generate a client. ", more),
  );
  return { wrapComponents: { InfoContainer: (Info) => (props) => h("div", null, h(Info, props), section) } };
};

// A plain link would be followed without the key.
function download(spec) {
  return URL.createObjectURL(new Blob([JSON.stringify(spec)], { type: "application/json" }));
}

function named(row) {
  const patterns = Object.entries(row.patternProperties ?? {});
  const byPattern = (name) => patterns.find(([pattern]) => new RegExp(pattern).test(name))[1];
  return row.required.map((name) => [name, Object.hasOwn(row.properties, name) ? row.properties[name] : byPattern(name)]);
}

function listed(row) {
  return row.prefixItems?.map((cell, position) => [String(position), cell]) ?? [[`0 to ${row.maxItems - 1}`, row.items]];
}

function values(schema, schemas) {
  if (schema.$ref) return values(schemas[schema.$ref.split("/").pop()], schemas);
  const known = schema.enum ?? schema.examples;
  if (known) {
    const shown = known.slice(0, MOST_LEVELS).map((value) => JSON.stringify(value));
    return shown.join(", ") + (known.length > MOST_LEVELS ? `, and ${known.length - MOST_LEVELS} more` : "");
  }
  if (schema.anyOf?.[0].$ref) return values(schema.anyOf[0], schemas);
  if (schema.description) return schema.description;
  if (schema.anyOf) return schema.anyOf.flatMap((form) => (form.type === "null" ? [] : values(form, schemas))).join(" or ");
  return schema.type === "array" ? `list of ${schema.maxItems ?? ""} ${values(schema.items, schemas)}s` : (schema.type ?? "any value");
}
