use super::*;

/// Of int4, and of f32 as the reference.
pub fn answered(set: &str, grader: Grader, answers: [&[&str]; 2]) -> Results {
    let mut results = Results::new(
        TestSet::read("", set, &Default::default()).unwrap(),
        Setup {
            grader,
            ..Setup::default()
        },
        1,
        None,
    );
    for (lane, precision) in [Precision::Int4, Precision::F32].into_iter().enumerate() {
        let name = precision.to_string();
        let model = "m".into();
        let backend = BackendKind::Cpu;
        results.lanes.push(LaneAnswers {
            file_bytes: None,
            messages_per_s: None,
            price: None,
            name,
            model,
            precision,
            strategy: String::new(),
            backend,
            weight_bytes: 1,
            has_same_weights: false,
            answers: Vec::new(),
        });
        for &text in answers[lane] {
            results.record(
                lane,
                Completion {
                    text: text.into(),
                    stop: StopReason::Length,
                    ..Completion::default()
                },
            );
        }
    }
    results
}

pub fn results() -> Results {
    answered(
        "prompt,expected\na,1\nb,2\nc,3\n=d,\ne,5",
        Grader::Contains,
        [&["0", "2", "3!", " -\"x\";@y", "5"], &["1", "0", "3", "z"]],
    )
}

#[test]
fn flips_are_counted_both_ways_over_what_all_lanes_answered() {
    let Tally {
        graded,
        right,
        broken,
        mended,
        changed,
        ..
    } = results().tally(0);
    assert_eq!(
        (graded, right, broken, mended, changed),
        (3, 2, vec![0], vec![1], vec![0, 1, 2, 3])
    );
    assert_eq!(results().warnings(), ["The run ended after 4 of 5 rows."]);
}

#[test]
fn a_difference_has_a_paired_interval_and_a_plain_word() {
    let verdict = |mended: usize, broken: usize, count: usize| {
        let [ours, theirs] = [0..broken, broken..broken + mended].map(|wrong| {
            (0..count)
                .map(|task| if wrong.contains(&task) { "0" } else { "1" })
                .collect::<Vec<_>>()
        });
        let rows: String = (0..count).map(|row| format!("\na{row},1")).collect();
        let results = answered(
            &format!("prompt,expected{rows}"),
            Grader::Exact,
            [&ours, &theirs],
        );
        assert!(
            results.verdict(1).is_none() && results.to_json()["lanes"][1]["difference"].is_null()
        );
        results.verdict(0).unwrap()
    };
    // (−8 ± 1.96 √(13 − 64 / 102)) / 102
    assert_eq!(
        verdict(2, 10, 100),
        "int4 against f32: -8.0 points of accuracy (95%: -14.6 to -1.1). The set is large \
             enough to tell that it is worse."
    );
    assert!(verdict(10, 2, 100).ends_with("it is better."));
    assert!(
        verdict(0, 0, 40)
            .ends_with("(95%: -4.7 to +4.7). The set is too small to tell which is better.")
    );
    assert!(verdict(3, 4, 1000).ends_with("they are close."));
}

#[test]
fn neither_copies_nor_a_reference_that_is_never_right_make_lanes_close() {
    let copied = answered(
        &format!("prompt,expected{}", "\na,1".repeat(500)),
        Grader::Exact,
        [&["1"; 500]; 2],
    );
    assert_eq!(copied.tally(0).graded, 1);
    assert!(
        copied
            .verdict(0)
            .unwrap()
            .ends_with("too small to tell which is better.")
    );
    assert!(copied.warnings()[0].contains("repeated in 499 of 500 rows, first on line 3"));
    let rows: String = (0..500).map(|row| format!("\na{row},1")).collect();
    let hopeless = answered(
        &format!("prompt,expected{rows}"),
        Grader::Exact,
        [&["x"; 500], &["y"; 500]],
    );
    assert!(
        hopeless
            .verdict(0)
            .unwrap()
            .ends_with("too few answers right to tell anything.")
    );
}

#[test]
fn fields_are_summed_and_what_misleads_gets_a_warning() {
    let objects =
        r#"{"prompt": "a", "expected": {"x": 1, "b": 2}} {"prompt": "b", "expected": {"x": 3}}"#;
    let answers = [r#"{"x": 1, "b": 3}"#, r#"{"x": 3"#];
    assert_eq!(
        answered(objects, Grader::Json, [&answers; 2])
            .tally(0)
            .field_scores(),
        "b 0 of 1, x 1 of 2"
    );
    for (set, grader, answers, warning) in [
        (objects, Grader::Json, answers, "whole JSON in 1 of 2 rows"),
        (
            objects,
            Grader::Contains,
            answers,
            "as words in 2 of 2 rows",
        ),
        (
            "system,prompt,expected\ns,a,1\ns,b,2",
            Grader::Contains,
            ["1", "Hm"],
            "cut short in 1 of 2 rows, first on line 3",
        ),
        (
            "prompt,expected\na,yes\nb,no",
            Grader::Contains,
            ["yes", "yes or no"],
            "labels passed in 1 of 2 rows, first on line 3",
        ),
        (
            "prompt;expected;choices\na;1;[\"x\"]\nb;X;[\" x\"]",
            Grader::Choice,
            ["x", " x"],
            "among the choices in 1 of 2",
        ),
    ] {
        let found = answered(set, grader, [&answers; 2]).warnings();
        assert!(
            matches!(&found[..], [only] if only.contains(warning)),
            "{found:?}"
        );
    }
}

#[test]
fn a_prompt_is_shown_without_the_lines_that_all_have() {
    let start = "Example é: one\n".repeat(4);
    let end = "\nAnswer in one word, and in lower case, please.";
    let own_parts = |prompts: &[String]| {
        let tasks = prompts
            .iter()
            .map(|prompt| Task {
                prompt: prompt.clone(),
                ..Task::default()
            })
            .collect();
        let results = Results::new(
            TestSet {
                tasks,
                ..TestSet::default()
            },
            Setup::default(),
            0,
            None,
        );
        (0..prompts.len())
            .map(|task| results.own_part(task))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        own_parts(&["Q: é", "Q: è\nA"].map(|own| format!("{start}{own}{end}"))),
        ["…Q: é\n…", "…Q: è\nA\n…"]
    );
    assert_eq!(
        own_parts(&[start.clone(), start.clone()]),
        ["…Example é: one\n"; 2]
    );
    assert_eq!(own_parts(std::slice::from_ref(&start)), [start]);
}
