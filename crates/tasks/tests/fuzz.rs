//! Test sets in each format, mutated.

use photofinish_tasks::{is_right, parse, text};

#[test]
fn test_set() {
    let good = [
        "Title\n\nprompt;expected\n\"a;\"\"b\"\"\n\";-4,5\nc;\n",
        "```\n[{\"input\": \"a\", \"answer\": 4}]\n```",
        "{\"prompt\": \"é\"}\n",
        "one\ntwo",
    ];
    photofinish_fuzz::fuzz("test-set", 20_000, &good.map(str::as_bytes), |bytes| {
        let tasks = text::decode("set", bytes).ok().and_then(|(text, _)| parse("", &text).ok());
        tasks.iter().flatten().for_each(|task| assert!(is_right(&task.prompt, &task.prompt)));
        tasks.is_some()
    });
}
