//! Holds a finished answer against the whole schema, since a mask cannot keep to every rule.

use std::cell::Cell;

use jsonschema::{Draft, Validator};
use serde_json::{Value, json};

use crate::{parts, refusal};

thread_local! {
    static LATEST: Cell<Option<(String, Validator)>> = const { Cell::new(None) };
}

/// Formats that zod or Pydantic write with no pattern, and that JSON Schema does not define.
const FORMATS: [(&str, &str); 3] = [
    (
        "uuid4",
        "^[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-4[0-9a-fA-F]{3}-[89abAB][0-9a-fA-F]{3}-[0-9a-fA-F]{12}$",
    ),
    ("jwt", r"^[\w-]+\.[\w-]+\.[\w-]*$"),
    (
        "base64",
        "^(?:[0-9a-zA-Z+/]{4})*(?:[0-9a-zA-Z+/]{2}==|[0-9a-zA-Z+/]{3}=)?$",
    ),
];

pub fn read(text: &str) -> Result<Value, String> {
    let mut schema = match serde_json::from_str(text) {
        Ok(Value::Bool(true)) => json!({}),
        Ok(object @ Value::Object(_)) => object,
        _ => return Err(r#"The schema must be a JSON object, such as {"type": "object"}."#.into()),
    };
    parts::check_depth(&schema)?;
    for place in parts::places(&schema) {
        schema
            .pointer_mut(&place)
            .into_iter()
            .for_each(spell_out_format);
    }
    Ok(schema)
}

fn spell_out_format(schema: &mut Value) {
    let known = FORMATS.iter().find(|(name, _)| schema["format"] == *name);
    if let Some((_, pattern)) = known.filter(|_| schema["pattern"].is_null()) {
        schema["pattern"] = json!(pattern);
    }
}

/// A schema that does not name its draft can be in an older one's words.
fn build(schema: &Value) -> Result<Validator, String> {
    let options = || jsonschema::options().should_validate_formats(true);
    options().build(schema).or_else(|mistake| {
        let mut older = [Draft::Draft7, Draft::Draft4].into_iter();
        let built = older.find_map(|draft| options().with_draft(draft).build(schema).ok());
        built.ok_or_else(|| wrong_keyword(mistake.instance_path().as_str(), &mistake.to_string()))
    })
}

fn wrong_keyword(place: &str, cause: &str) -> String {
    match place.rsplit_once('/') {
        Some((_, keyword)) => refusal(place, &format!("{keyword}: {cause}")),
        None => refusal(place, cause),
    }
}

fn with_validator<T>(schema: &str, work: impl FnOnce(&Validator) -> T) -> Result<T, String> {
    let latest = match LATEST.take().filter(|(known, _)| known == schema) {
        Some(latest) => latest,
        None => (schema.to_owned(), build(&read(schema)?)?),
    };
    let result = work(&latest.1);
    LATEST.set(Some(latest));
    Ok(result)
}

pub fn check_schema(schema: &str) -> Result<(), String> {
    with_validator(schema, |_| ())
}

/// A sentence that names the field and the rule, if the answer does not fit.
pub fn fault_in(schema: &str, answer: &str) -> Result<Option<String>, String> {
    let Ok(value) = serde_json::from_str::<Value>(answer) else {
        return Ok(Some("The answer is not JSON.".into()));
    };
    with_validator(schema, |validator| {
        let fault = validator.validate(&value).err()?;
        let field = fault
            .instance_path()
            .as_str()
            .trim_start_matches('/')
            .replace('/', ".");
        let subject = if field.is_empty() {
            "The answer".to_owned()
        } else {
            format!("The answer’s field “{field}”")
        };
        Some(format!(
            "{subject} breaks the schema’s rule {}: {fault}.",
            fault.kind().keyword()
        ))
    })
}
