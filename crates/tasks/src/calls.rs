//! Grades an answer to a row that offers tools.

use photofinish_protocol::{Completion, ToolCall};
use serde_json::Value;

use crate::{Grade, fields};

/// Each set of calls that is right. `None` if the row expects a text.
fn expected_calls(expected: &Value) -> Option<Vec<Vec<ToolCall>>> {
    let expected = fields::expected(expected)?;
    match expected
        .as_array()
        .filter(|all| all.iter().any(Value::is_array))
    {
        Some(alternatives) => alternatives.iter().map(ToolCall::read_all).collect(),
        None => Some(vec![ToolCall::read_all(&expected)?]),
    }
}

/// `None` if the row expects a text.
pub fn grade(found: &[ToolCall], expected: &Value) -> Option<Grade> {
    let alternatives = expected_calls(expected)?;
    let grades = alternatives.iter().map(|known| against(found, known));
    grades.max_by_key(|grade| grade.is_right)
}

/// The calls may come in any order. The fields say where they part: in the tools that are called,
/// or in an argument.
fn against(found: &[ToolCall], known: &[ToolCall]) -> Grade {
    let is_same = |one: &ToolCall, other: &ToolCall| {
        one.name == other.name
            && fields::are_equal(&one.parsed_arguments(), &other.parsed_arguments())
    };
    let mut left: Vec<_> = found.iter().collect();
    let mut take = |is_it: &dyn Fn(&ToolCall) -> bool| {
        let place = left.iter().position(|call| is_it(call))?;
        Some(left.remove(place))
    };
    let exact: Vec<_> = known
        .iter()
        .map(|call| take(&|other| is_same(call, other)))
        .collect();
    let mut has_names = found.len() == known.len();
    let mut arguments = Vec::new();
    for (call, exact) in known.iter().zip(&exact) {
        let twin = exact.or_else(|| take(&|other| other.name == call.name));
        has_names &= twin.is_some();
        arguments.extend(twin.into_iter().flat_map(|twin| by_argument(call, twin)));
    }
    let is_right = has_names && exact.iter().all(Option::is_some);
    Grade {
        is_right,
        fields: [("tools called".to_owned(), has_names)]
            .into_iter()
            .chain(arguments)
            .collect(),
        names_several: false,
    }
}

/// For each argument that either call has.
fn by_argument(known: &ToolCall, found: &ToolCall) -> Vec<(String, bool)> {
    let [ours, theirs] = [known, found].map(ToolCall::parsed_arguments);
    let objects = [&ours, &theirs].into_iter().filter_map(Value::as_object);
    let mut keys: Vec<_> = objects.flat_map(|object| object.keys()).collect();
    keys.sort_unstable();
    keys.dedup();
    let judge = |key: &String| {
        let both = ours.get(key).zip(theirs.get(key));
        let is_right = both.is_some_and(|(ours, theirs)| fields::are_equal(ours, theirs));
        (format!("{}.{key}", known.name), is_right)
    };
    keys.into_iter().map(judge).collect()
}

/// Its text and then its calls, as a table shows them.
pub fn shown(answer: &Completion) -> String {
    if answer.tool_calls.is_empty() {
        return answer.text.clone();
    }
    let calls: Value = answer.tool_calls.iter().map(ToolCall::to_json).collect();
    format!("{} {calls}", answer.text).trim_start().into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn calls_are_right_in_any_order_and_the_fields_say_where_they_part() {
        let call = |name, city| json!({"name": name, "arguments": {"city": city, "days": 2}});
        let [rome, oslo, clock] = [
            call("rain", "Rome"),
            call("rain", "Oslo"),
            call("time", "Rome"),
        ];
        let wrong = |found: Value, expected: Value| {
            let grade = grade(&ToolCall::read_all(&found).unwrap(), &expected).unwrap();
            let wrong = grade.fields.into_iter().filter(|field| !field.1);
            let wrong: Vec<_> = wrong.map(|field| field.0).collect();
            assert_eq!(grade.is_right, wrong.is_empty());
            wrong.join(", ")
        };
        assert_eq!(wrong(json!([oslo, rome]), json!([rome, oslo])), "");
        assert_eq!(wrong(json!([oslo]), json!([[rome], [oslo]])), "");
        assert_eq!(wrong(json!([]), json!("[]")), "");
        assert_eq!(wrong(json!([oslo]), rome.to_string().into()), "rain.city");
        assert_eq!(wrong(json!([clock]), rome.clone()), "tools called");
        assert_eq!(wrong(json!([rome, rome]), rome.clone()), "tools called");
        assert_eq!(
            wrong(
                json!([rome]),
                json!({"name": "rain", "arguments": {"city": "Rome"}})
            ),
            "rain.days"
        );
        assert_eq!(grade(&[], &json!("Rome")), None);
    }
}
