//! The schemas within a schema, and how deep they go.

use std::collections::HashMap;

use serde_json::Value;

/// Each has a schema, or a list of them.
const APPLICATORS: [&str; 15] = [
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "then",
    "else",
];
/// Each has schemas by name.
const TABLES: [&str; 5] = [
    "properties",
    "patternProperties",
    "dependentSchemas",
    "$defs",
    "definitions",
];
/// The libraries recurse once for each level, and a browser's stack is small.
const MAX_DEPTH: usize = 64;

pub fn holds_schemas(keyword: &str) -> bool {
    APPLICATORS.contains(&keyword) || TABLES.contains(&keyword)
}

/// The JSON pointer of every object that is a schema, each after those within it.
pub fn places(schema: &Value) -> Vec<String> {
    let Some(keywords) = schema.as_object() else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for (keyword, value) in keywords
        .iter()
        .filter(|(keyword, _)| holds_schemas(keyword))
    {
        for (step, inner) in steps(keyword, value) {
            found.extend(
                places(inner)
                    .into_iter()
                    .map(|place| format!("/{keyword}{step}{place}")),
            );
        }
    }
    found.push(String::new());
    found
}

fn steps<'a>(keyword: &str, value: &'a Value) -> Vec<(String, &'a Value)> {
    let escaped = |name: &str| name.replace('~', "~0").replace('/', "~1");
    match value {
        Value::Array(all) => all
            .iter()
            .enumerate()
            .map(|(index, one)| (format!("/{index}"), one))
            .collect(),
        Value::Object(all) if TABLES.contains(&keyword) => all
            .iter()
            .map(|(name, one)| (format!("/{}", escaped(name)), one))
            .collect(),
        one => vec![(String::new(), one)],
    }
}

/// Such as `order.items`, for `/properties/order/properties/items/minItems`. It is empty for the
/// whole.
pub fn field_name(place: &str) -> String {
    let mut steps = place.split('/');
    let mut names = Vec::new();
    while let Some(step) = steps.next() {
        if TABLES.contains(&step) {
            names.extend(
                steps
                    .next()
                    .map(|name| name.replace("~1", "/").replace("~0", "~")),
            );
        }
    }
    names.join(".")
}

pub fn check_depth(schema: &Value) -> Result<(), String> {
    let mut depths = Depths {
        root: schema,
        known: HashMap::new(),
    };
    depths.of(schema, 0).map(drop).ok_or_else(|| {
        format!(
            "The schema goes more than {MAX_DEPTH} levels deep, where each $ref counts as one. \
             Flatten it."
        )
    })
}

struct Depths<'a> {
    root: &'a Value,
    /// By address. One that is being measured counts as flat, since a recursive schema is compiled
    /// once.
    known: HashMap<*const Value, usize>,
}

impl<'a> Depths<'a> {
    /// `None` once it is too deep.
    fn of(&mut self, schema: &'a Value, above: usize) -> Option<usize> {
        let depth = match self.known.get(&std::ptr::from_ref(schema)) {
            Some(&depth) => depth,
            None if above > MAX_DEPTH => return None,
            None => self.measure(schema, above)?,
        };
        (above + depth <= MAX_DEPTH).then_some(depth)
    }

    fn measure(&mut self, schema: &'a Value, above: usize) -> Option<usize> {
        self.known.insert(schema, 0);
        let mut depth = 0;
        for inner in self.below(schema) {
            depth = depth.max(1 + self.of(inner, above + 1)?);
        }
        self.known.insert(schema, depth);
        Some(depth)
    }

    fn below(&self, schema: &'a Value) -> Vec<&'a Value> {
        let keywords = schema
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(keyword, _)| holds_schemas(keyword));
        let nested = keywords
            .flat_map(|(keyword, value)| steps(keyword, value))
            .map(|(_, inner)| inner);
        let referred = schema["$ref"]
            .as_str()
            .and_then(|address| self.root.pointer(address.strip_prefix('#')?));
        nested.chain(referred).collect()
    }
}
