//! The JSON Schema of a call of any of some tools.

use photofinish_protocol::{MAY_END_LINE, Tool};
use serde_json::{Value, json};

use super::{Dialect, Offer};

impl Offer {
    /// `None` where a call is not JSON.
    pub(super) fn schema(&self) -> Option<String> {
        let key = self.dialect.arguments_key()?;
        let is_list = self.dialect == Dialect::Listed;
        let root = if is_list { "#/items" } else { "#" };
        let call = |(index, tool): (usize, &Tool)| {
            let place = format!("{root}/anyOf/{index}/properties/{key}");
            json!({
                "type": "object",
                "properties": {"name": {"const": tool.name}, key: arguments(tool, &place)},
                "required": ["name", key],
                "additionalProperties": false,
            })
        };
        let mut schema = json!({"anyOf": Vec::from_iter(self.tools.iter().enumerate().map(call))});
        if is_list {
            schema = json!({"type": "array", "items": schema, "minItems": 1});
            if self.takes_one_call {
                schema["maxItems"] = json!(1);
            }
        }
        schema[MAY_END_LINE] = json!(true);
        Some(schema.to_string())
    }
}

/// A tool's parameters, as they must be at this place of a larger schema.
fn arguments(tool: &Tool, place: &str) -> Value {
    let mut schema = tool.parameters.clone();
    move_references(&mut schema, place);
    if let Some(rules) = schema.as_object_mut() {
        rules.retain(|keyword, _| !["$schema", "$id"].contains(&&keyword[..]));
        rules.entry("type").or_insert("object".into());
        // A small model would otherwise make up arguments.
        if rules.contains_key("properties") {
            rules.entry("additionalProperties").or_insert(false.into());
        }
    }
    schema
}

fn move_references(schema: &mut Value, place: &str) {
    if let Some(pointer) = schema["$ref"].as_str().and_then(|to| to.strip_prefix('#')) {
        schema["$ref"] = format!("{place}{pointer}").into();
    }
    let parts: Vec<&mut Value> = match schema {
        Value::Array(all) => all.iter_mut().collect(),
        Value::Object(rules) => rules.values_mut().collect(),
        _ => Vec::new(),
    };
    for part in parts {
        move_references(part, place);
    }
}
