//! Rewrites a schema in the words that llguidance follows best. What is left out here is the
//! validator's to check.

use serde_json::{Value, json};

use crate::parts;

const LOOK_AROUNDS: [&str; 4] = ["(?=", "(?!", "(?<=", "(?<!"];
/// How far from a bound that is left out the nearest number in the mask lies.
const LEAST_STEP: f64 = 1e-6;

/// `can_follow` is whether the library takes a schema.
pub fn for_mask(mut schema: Value, can_follow: impl Fn(Value) -> bool) -> Value {
    for place in parts::places(&schema) {
        let Some(part) = schema.pointer_mut(&place) else {
            continue;
        };
        simplify_pattern(part, &can_follow);
        include_bounds(part);
        list_property_names(part);
        if part["not"] == json!({}) {
            part["allOf"] = json!([false]);
        }
    }
    schema
}

fn remove(schema: &mut Value, keyword: &str) -> Option<Value> {
    schema.as_object_mut()?.shift_remove(keyword)
}

fn simplify_pattern(schema: &mut Value, can_follow: impl Fn(Value) -> bool) {
    let Some(pattern) = schema["pattern"].as_str() else {
        return;
    };
    let forms = [pattern.to_owned(), without_look_arounds(pattern)];
    match forms
        .into_iter()
        .find(|form| can_follow(json!({"type": "string", "pattern": form})))
    {
        Some(form) => schema["pattern"] = form.into(),
        None => _ = remove(schema, "pattern"),
    }
}

/// It matches all that the pattern matches, and more.
fn without_look_arounds(pattern: &str) -> String {
    let mut kept = String::new();
    let mut open_groups = 0;
    let mut is_escaped = false;
    let mut is_in_class = false;
    for (at, sign) in pattern.char_indices() {
        let is_syntax = !is_escaped && !is_in_class;
        let opens = open_groups > 0
            || LOOK_AROUNDS
                .iter()
                .any(|opening| pattern[at..].starts_with(opening));
        match sign {
            '(' if is_syntax && opens => open_groups += 1,
            ')' if is_syntax && open_groups > 0 => open_groups -= 1,
            _ if open_groups == 0 => kept.push(sign),
            _ => {}
        }
        is_in_class = if is_escaped || !"[]".contains(sign) {
            is_in_class
        } else {
            sign == '['
        };
        is_escaped = !is_escaped && sign == '\\';
    }
    kept
}

/// In a range of less than 1, the library lets through a whole number that the range leaves out.
fn include_bounds(schema: &mut Value) {
    let bound = |names: [&str; 2]| names.iter().find_map(|name| schema[name].as_f64());
    let range = bound(["exclusiveMinimum", "minimum"]).zip(bound(["exclusiveMaximum", "maximum"]));
    if !range.is_some_and(|(low, high)| (2.0 * LEAST_STEP..1.0).contains(&(high - low))) {
        return;
    }
    for (excluded, included, step) in [
        ("exclusiveMinimum", "minimum", LEAST_STEP),
        ("exclusiveMaximum", "maximum", -LEAST_STEP),
    ] {
        if let Some(bound) = schema[excluded]
            .as_f64()
            .filter(|bound| bound.fract() == 0.0 && schema[included].is_null())
        {
            schema[included] = json!(bound + step);
            remove(schema, excluded);
        }
    }
}

/// That is how zod and Pydantic write a record whose keys are an enum.
fn list_property_names(schema: &mut Value) {
    let has_own = ["properties", "patternProperties"]
        .iter()
        .any(|keyword| !schema[keyword].is_null());
    let Some(names) = schema["propertyNames"]["enum"]
        .as_array()
        .filter(|_| !has_own)
    else {
        return;
    };
    let each = schema
        .get("additionalProperties")
        .cloned()
        .unwrap_or(json!(true));
    schema["properties"] = names
        .iter()
        .filter_map(Value::as_str)
        .map(|name| (name, each.clone()))
        .collect();
    schema["additionalProperties"] = json!(false);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_look_arounds_are_taken_out_of_a_pattern() {
        assert_eq!(
            without_look_arounds(r"^(?!\.)(?!.*(\)|[)]))(a)(?<=a)$"),
            "^(a)$"
        );
        assert_eq!(
            without_look_arounds(r"\(?=[(?=](?:b)(?<c>d)"),
            r"\(?=[(?=](?:b)(?<c>d)"
        );
    }
}
