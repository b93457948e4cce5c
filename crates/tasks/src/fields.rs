//! Holds a JSON answer against an expected one, field by field.

use serde_json::Value;

/// An expected text, as a table's cell has it, is read as JSON.
pub fn expected(value: &Value) -> Option<Value> {
    value
        .as_str()
        .map_or(Some(value.clone()), |text| serde_json::from_str(text).ok())
}

/// The whole answer, or else the value that its first bracket opens, as in a Markdown fence or
/// before more text.
pub fn found(answer: &str) -> Option<Value> {
    let first = || {
        serde_json::Deserializer::from_str(&answer[answer.find(['{', '['])?..])
            .into_iter()
            .next()?
            .ok()
    };
    serde_json::from_str(answer).ok().or_else(first)
}

/// Numbers are equal by their value, however they are written.
pub fn are_equal(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => {
            one.as_f64() == other.as_f64()
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len()
                && one
                    .iter()
                    .zip(other)
                    .all(|(one, other)| are_equal(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len()
                && one
                    .iter()
                    .all(|(name, one)| other.get(name).is_some_and(|other| are_equal(one, other)))
        }
        _ => one == other,
    }
}

/// Each expected field by its path, with the answer's value there. A value without fields has the
/// empty path.
pub fn paired<'a>(
    expected: &'a Value,
    found: Option<&'a Value>,
) -> Vec<(String, &'a Value, Option<&'a Value>)> {
    let Some(object) = expected.as_object().filter(|object| !object.is_empty()) else {
        return vec![(String::new(), expected, found)];
    };
    let inner = |(name, value): (&'a String, &'a Value)| {
        let fields = paired(value, found.and_then(|found| found.get(name))).into_iter();
        fields.map(move |(path, ours, theirs)| {
            (
                if path.is_empty() {
                    name.clone()
                } else {
                    format!("{name}.{path}")
                },
                ours,
                theirs,
            )
        })
    };
    object.iter().flat_map(inner).collect()
}
