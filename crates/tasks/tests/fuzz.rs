//! Test sets in each format, mutated.

use photofinish_tasks::{Grader, Results, Setup, TestSet, is_right, parse, text};

#[test]
fn test_set() {
    let good = [
        "Title\n\nprompt;expected\n\"a;\"\"b\"\"\n\";-4,5\nc;\n",
        "```\n[{\"input\": \"a\", \"answer\": 4}]\n```",
        "{\"prompt\": \"é\"}\n",
        r#"{"messages": [{"role": "user", "content": "a\nb"}], "expected": [{"a": {"b": 1.5}}, "B"], "choices": ["x", 2]}"#,
        "question,choices,answer\nQ,\"['a' 'b\\\\x41']\",1",
        r#"{"conversations": [{"from": "human", "value": "a"}], "system": "s", "A": "x", "B": "y", "label": "B"}"#,
        "one\ntwo",
    ];
    photofinish_fuzz::fuzz("test-set", 20_000, &good.map(str::as_bytes), |bytes| {
        let tasks = text::decode("set", bytes)
            .ok()
            .and_then(|(text, _)| parse("", &text).ok());
        for task in tasks.iter().flatten() {
            assert!(is_right(&task.prompt, &task.prompt));
        }
        for (index, task) in tasks.iter().flatten().enumerate().take(3) {
            assert!(Grader::ALL.iter().all(|grader| {
                grader
                    .grade(&task.expected_text(), task, &task.choices)
                    .is_some()
                    == task.is_graded()
            }));
            let own = Results::new(
                TestSet {
                    tasks: tasks.clone().unwrap(),
                    ..TestSet::default()
                },
                Setup::default(),
                0,
                None,
            )
            .own_part(index);
            assert!(task.prompt.contains(own.trim_matches('…')));
        }
        tasks.is_some()
    });
}
