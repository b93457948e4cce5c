use super::*;

fn read(name: &str, text: &str) -> Vec<(String, String)> {
    let tasks = parse(name, text).unwrap_or_else(|error| panic!("{text}: {error}"));
    tasks
        .into_iter()
        .map(|task| (task.prompt.clone(), task.expected_text()))
        .collect()
}

#[test]
fn ordinary_variants_read_the_same() {
    let clean = [("One, \"two\";", "three"), ("2 + 2 =", "4"), ("Café", "")]
        .map(|(a, b)| (a.into(), b.into()));
    for text in [
        "prompt,expected\n\"One, \"\"two\"\";\",three\n2 + 2 =,4\nCafé,",
        "\u{feff}PROMPT;Expected answer\n\"One, \"\"two\"\";\";three\n2 + 2 =;4\nCafé\n",
        "My questions, 2nd try\n\n\"Answer\"\tid\t Question \nthree\t1\tOne, \"two\";\n\t\t\n \
             4 \t2\t2 + 2 = \n\t3\tCafé\n\n",
        "```csv\nprompt|expected\nOne, \"two\";|three\n2 + 2 =|4\nCafé\n```\n",
        "| **Prompt** | Expected |\n|:--|--:|\n| One, \"two\"; | three |\n2 + 2 = | 4\n| Café \
             | |\n",
        "prompt, expected, notes for the reviewer\n \"One, \"\"two\"\";\" , \"three\"\n\n \"2 \
             + 2 =\", 4\nCafé",
        "sep=;\n;;\n;prompt;expected;\n;\"One, \"\"two\"\";\";three;\n;;;\n;2 + 2 \
             =;4;\n;Café;;",
        "A title\n{\"prompt\": \"One, \\\"two\\\";\", \"expected\": \
             \"three\"}\n\n{\"Prompt\": \"2 + 2 =\", \"answer\": 4}\n{\"prompt\": \"Café\"}\n",
        "[\n {\"input\": \"One, \\\"two\\\";\", \"target\": \"three\"},\n {\"input\": \"2 + 2 \
             =\",\n \"target\": 4},\n {\"input\": \"Café\", \"target\": null}\n]",
    ] {
        assert_eq!(read("", text), clean, "{text}");
    }
}

#[test]
fn text_is_a_prompt_on_each_line() {
    let known = [
        ("One, two".into(), String::new()),
        ("A question of time".into(), String::new()),
    ];
    for (name, text) in [
        ("a.txt", "One, two \n\nA question of time\n"),
        ("a.csv", "Prompts\nOne, two\n\"A question of time\""),
    ] {
        assert_eq!(read(name, text), known);
    }
}

#[test]
fn a_sentence_is_no_header_and_no_row() {
    for line in [
        "Input, output and errors are",
        "Input, output, and storage",
        "Question, please?",
        "Count 1,000 and 2,000",
        "\"Stop,\" she said",
        "你好,世界",
        "def add(a,b):",
    ] {
        assert_eq!(
            read("", &format!("First\n{line}\n{line}")),
            ["First", line, line].map(|a| (a.into(), "".into()))
        );
    }
    assert_eq!(read("", "prompt\na,b,c"), [("a,b,c".into(), String::new())]);
}

#[test]
fn quotes_and_bars_within_a_cell_stay() {
    let known = [("\"a\" | b".to_owned(), "\"c\" d".to_owned())];
    assert_eq!(
        read("", "prompt | expected\n--- | ---\n\"a\" \\| b | \"c\" d"),
        known
    );
    assert_eq!(read("", "prompt,expected\n \"a\" | b, \"c\" d"), known);
}

#[test]
fn what_is_ambiguous_is_named_with_its_line() {
    for (name, text, message) in [
        (
            "",
            "Title\nprompt,expected\n\"a\nb\",c\n\nOne, two,three",
            "Line 6 of the test set has 3 cells",
        ),
        (
            "",
            "prompt,expected\na,b\n\"c,d\ne,f",
            "Line 3 of the test set opens a quote",
        ),
        (
            "",
            "\nprompt,question\na,b",
            "Line 2 of the test set has both “prompt” and “question”",
        ),
        (
            "",
            "prompt,expected\n,b",
            "Line 2 of the test set has no prompt",
        ),
        (
            "SET.CSV",
            "\na,b\nc,d",
            "Line 2 of the test set may be a table's row",
        ),
        (
            "",
            "The capital of France is,Paris\n2 + 2 =,4\nCafé",
            "Line 1 of the test set may be a table's row",
        ),
        (
            "",
            "Nice one,praise\nThree stars,review\nHello,chat",
            "Line 1 of the test set may be a table's row",
        ),
        ("", "a\nc\td", "Line 2 of the test set may be a table's row"),
        (
            "",
            "{\"prompt\": \"a\"}\n\n{\"prompt\": \"b\"\n",
            "Line 3 of the test set is not a whole JSON",
        ),
        (
            "",
            "{\"prompt\": {\"a\": 1}}",
            "Line 1 of the test set has an object",
        ),
        (
            "",
            r#"{"prompt": "a", "choices": [["b"]]}"#,
            "Line 1 of the test set has choices that are not",
        ),
        (
            "",
            r#"{"messages": [{"role": "judge", "content": "a"}]}"#,
            "Line 1 of the test set has a fault in message 1",
        ),
        (
            "a.jsonl",
            "words",
            "Line 1 of the test set is not a JSON object",
        ),
        ("", " \n", "no prompts"),
        ("", "prompt,expected\n", "no prompts"),
        ("", &"a\n".repeat(MAX_TASKS + 1), "more than 10000"),
    ] {
        let found = parse(name, text).unwrap_err().to_string();
        assert!(found.contains(message), "{found}");
    }
}

#[test]
fn a_row_can_have_messages_choices_and_an_object_or_several_answers() {
    let user = r#"{"role": "user", "content": "Q"}"#;
    let assistant = r#"{"role": "assistant", "content": [{"type": "text", "text": " A"}]}"#;
    for (row, expected, choices) in [
        (format!(r#"{{"messages": [{user}, {assistant}]}}"#), "A", ""),
        (
            format!(
                r#"{{"messages": [{user}, {assistant}], "prompt": "Q", "answers": [" a", 2, null]}}"#
            ),
            "a or 2",
            "",
        ),
        (
            format!(r#"{{"input": [{user}], "expected": {{"b": 1, "a": null}}}}"#),
            r#"{"a":null,"b":1}"#,
            "",
        ),
        (
            r#"{"question": "Q", "choices": [" x", 2], "answer": "B"}"#.into(),
            "2",
            " x|2",
        ),
        (
            r#"{"question": "Q", "choices": ["B", "A"], "answer": "A"}"#.into(),
            "A",
            "B|A",
        ),
        (
            "prompt;choices;expected\nQ;[\"x\", \"y\"];y".into(),
            "y",
            "x|y",
        ),
    ] {
        let [task] = &parse("", &row).unwrap()[..] else {
            panic!("{row}")
        };
        assert_eq!(
            [&task.prompt, &task.expected_text(), &task.choices.join("|")],
            ["Q", expected, choices]
        );
        assert_eq!(
            task.messages.len() % 2,
            usize::from(row.contains("role")),
            "{row}"
        );
    }
}

fn named(text: &str, prompt: &str, expected: &str) -> Result<TestSet, SetError> {
    TestSet::read(
        "",
        text,
        &Naming {
            prompt: prompt.into(),
            expected: expected.into(),
        },
    )
}

#[test]
fn the_usual_layouts_keep_all_of_their_task() {
    for (text, prompt, expected, choices, unused) in [
        (
            r#"{"instruction": "Do", "input": "this", "output": "x"}"#,
            "Do\n\nthis",
            "x",
            "",
            "",
        ),
        (
            r#"{"instruction": "Do", "input": "", "output": "x", "text": "all"}"#,
            "Do",
            "x",
            "",
            "text",
        ),
        (
            "instruction,context,response,category\nDo,this,x,qa",
            "Do\n\nthis",
            "x",
            "",
            "category",
        ),
        (
            r#"{"id": 1, "question": "Q", "context": "C", "answers": {"text": ["x"], "answer_start": [0]}}"#,
            "C\n\nQ",
            "x",
            "",
            "id",
        ),
        (r#"{"prompt": "Q", "completion": " x"}"#, "Q", "x", "", ""),
        ("text,category\nQ,x", "Q", "x", "", ""),
        ("prompt,category\nQ,x", "Q", "", "", "category"),
        ("text,label,label_text\nQ,1,x", "Q", "x", "", "label"),
        ("question,A,B,C,D,answer\nQ,B,x,y,,B", "Q", "x", "B|x|y", ""),
        (
            "question,choices,answer\nQ,\"['a', \"\"it's\"\", 'b\\\\c']\",1",
            "Q",
            "it's",
            "a|it's|b\\c",
            "",
        ),
        (
            "question,choices,answer\nQ,\"['a' 'x, y'\n 3]\",3",
            "Q",
            "3",
            "a|x, y|3",
            "",
        ),
        (
            "question,choices,answer\nQ,see above,x",
            "Q",
            "x",
            "",
            "choices",
        ),
        (
            r#"{"question": "Q", "choices": {"text": ["w", "x"], "label": ["1", "2"]}, "answerKey": "2"}"#,
            "Q",
            "x",
            "w|x",
            "",
        ),
        (
            r#"{"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "x"}]}"#,
            "Q",
            "x",
            "",
            "",
        ),
    ] {
        let TestSet { tasks, columns } =
            named(text, "", "").unwrap_or_else(|error| panic!("{text}: {error}"));
        let found = [
            &tasks[0].prompt,
            &tasks[0].expected_text(),
            &tasks[0].choices.join("|"),
            &columns.unused.join("|"),
        ];
        assert_eq!(found, [prompt, expected, choices, unused], "{text}");
    }
    let with_system = parse("", "system,prompt\nS,Q\n,R").unwrap();
    let roles: Vec<_> = with_system[0]
        .messages
        .iter()
        .map(|message| format!("{:?} {}", message.role, message.content))
        .collect();
    assert_eq!(roles, ["System S", "User Q"]);
    assert!(with_system[1].messages.is_empty());
}

#[test]
fn a_number_is_a_choices_place_unless_all_answers_are_choices() {
    let expected = |rows: &[(&str, u8)]| {
        let rows = rows.iter().map(|(choices, answer)| {
            format!(r#"{{"prompt": "Q", "choices": {choices}, "answer": {answer}}}"#)
        });
        parse("", &rows.collect::<String>()).map(|tasks| {
            tasks
                .iter()
                .map(Task::expected_text)
                .collect::<Vec<_>>()
                .join(" ")
        })
    };
    let [words, numbers] = [r#"["a", "b", "c"]"#, r#"["1", "2", "3"]"#];
    assert_eq!(expected(&[(words, 1), (numbers, 2)]).unwrap(), "b 3");
    assert_eq!(expected(&[(words, 3), (numbers, 2)]).unwrap(), "c 2");
    assert_eq!(expected(&[(numbers, 1), (numbers, 2)]).unwrap(), "1 2");
    assert!(
        expected(&[(words, 0), (words, 3)])
            .unwrap_err()
            .to_string()
            .contains("expects 3")
    );
}

#[test]
fn the_user_can_name_the_columns_and_is_told_which_were_used() {
    let text = "id,subject,body,queue,answer\n1,S,B,x,y";
    let TestSet { tasks, columns } = named(text, "subject, body", "Queue").unwrap();
    assert_eq!(
        [&tasks[0].prompt, &tasks[0].expected_text()],
        ["S\n\nB", "x"]
    );
    assert_eq!(
        columns.sentence().unwrap(),
        "The prompt is from “subject”, “body”; the expected answer from “queue”. Not used: \
             “id”, “answer”."
    );
    for (text, prompt, expected, cause) in [
        (text, "", "", "Name the prompt’s column"),
        (text, "title", "", "no column is called “title”"),
        (text, "body,title", "", "has no column “title”, only “id”"),
        (text, "body", "team", "no column “team”. Name one of “id”"),
        ("One\nTwo", "body", "", "no column “body”"),
    ] {
        let message = named(text, prompt, expected).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn every_built_in_task_can_be_checked() {
    let tasks = parse("", BUILT_IN).unwrap();
    assert_eq!(tasks.iter().filter(|task| task.is_graded()).count(), 40);
}
