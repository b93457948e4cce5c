//! A task model beside a hosted one.

use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::examples::{LABELS, bert, make_task, message, table};
use crate::user::User;

#[test]
fn eval_gives_a_hosted_lane_its_prompt_and_shows_its_cost_and_what_routing_gives() {
    let user = User::new();
    let hosted = Endpoint::start();
    make_task(&user);
    hosted.answers_with(|request| if request == 3 { 429 } else { 200 });
    let flags = "eval --model task.gguf --set test.csv --limit 10 --hosted-system Sort. \
                 --price 2,10 --report report.json --json --reference";
    let results = user.json(flags, &hosted.lane());
    let [own, theirs] = &results["lanes"].as_array().unwrap()[..] else {
        panic!("{results}");
    };
    assert_eq!(
        [&theirs["right"], &theirs["cost_per_1000"]],
        [&json!(10), &json!(0.25)]
    );
    assert_eq!(own["file_bytes"], user.read("task.gguf").len());

    let asked = hosted.take_requests();
    assert_eq!(asked.len(), 11);
    assert_eq!(
        asked[0]["messages"][0],
        json!({"role": "system", "content": "Sort."})
    );
    let schema = &asked[0]["response_format"]["json_schema"]["schema"];
    assert_eq!(schema["properties"]["answer"]["enum"], json!(LABELS));

    let routing = own["routing"].as_array().unwrap();
    let figures = |row: &Value| {
        ["handed_over", "accuracy", "cost_per_1000"].map(|name| row[name].as_f64().unwrap())
    };
    assert_eq!(
        figures(&routing[0]),
        [0.0, own["accuracy"].as_f64().unwrap(), 0.0]
    );
    assert_eq!(figures(routing.last().unwrap()), [1.0, 1.0, 0.25]);

    let report: Value = serde_json::from_slice(&user.read("report.json")).unwrap();
    let parameters = &report["parameters"].as_array().unwrap()[..2];
    assert_eq!(
        parameters,
        [json!(["model", "./task.gguf"]), json!(["lanes", "int8"])]
    );
    assert!(!report.to_string().contains("127.0.0.1"));
}

#[test]
fn answers_that_were_paid_for_are_reported_when_the_endpoint_fails() {
    let user = User::new();
    let hosted = Endpoint::start();
    make_task(&user);
    hosted.answers_with(|request| if request < 7 { 200 } else { 401 });
    let flags = "eval --model task.gguf --set test.csv --concurrency 1 --json --reference";
    let output = user.run(flags, &hosted.lane());
    let results: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(results["complete"], false);
    assert_eq!(results["tasks"].as_array().unwrap().len(), 7);
    user.assert_fails(
        "eval --model task.gguf --price",
        "1,1",
        1,
        "for a hosted lane",
    );
}

#[test]
fn only_an_unsure_message_is_handed_over() {
    let user = User::new();
    let hosted = Endpoint::start();
    make_task(&user);
    let own = user.json("generate --model task.gguf --json --prompt", &message(302));
    let confidence = own["confidence"].as_f64().unwrap();
    for (threshold, handed_over) in [(confidence - 1e-4, 0), (confidence + 1e-4, 1)] {
        let route = format!("--route {} --threshold {threshold}", hosted.lane());
        let found = user.json(
            &format!("generate --model task.gguf {route} --json --prompt"),
            &message(302),
        );
        assert_eq!(found["text"], LABELS[2]);
        assert_eq!(found["work"]["handed_over"], handed_over);
        assert_eq!(hosted.take_requests().len(), handed_over);
    }
}

#[test]
fn a_published_classifier_is_held_against_f32_over_its_labels() {
    let user = User::new();
    user.write("test.csv", &table(0..30));
    let results = user.json("eval --set test.csv --json --model", &bert());
    let fast = &results["lanes"][0];
    let kl = fast["label_kl"].as_f64().unwrap();
    assert_eq!(results["lanes"][1]["precision"], "f32");
    assert!(kl > 0.0 && kl < 0.01, "{kl}");
    let printed = user.run("eval --set test.csv --model", &bert()).stdout;
    assert!(String::from_utf8_lossy(&printed).contains("messages a second"));

    // Its weights are random, so it is mostly wrong.
    let tasks = results["tasks"].as_array().unwrap();
    let commonest = &fast["confusions"][0];
    let is_that = |task: &&Value| {
        task["expected"] == commonest["expected"] && task["answers"][0] == commonest["answered"]
    };
    assert_ne!(commonest["expected"], commonest["answered"]);
    assert_eq!(commonest["count"], tasks.iter().filter(is_that).count());
}
