//! The strategies, on a scripted backend.

mod constraints;
mod script;
mod unmasking;

use photofinish_engine::{
    Completion, CompletionRequest, Error, Lane, LoadedPartner, Sampling, Silent, Sizes, Strategy,
};
use photofinish_protocol::{Note, Queue};
use pollster::block_on;
use script::{Script, Watcher, scripted};

const TARGET: [&[f32]; 3] = [&[0.1, 0.6, 0.3], &[0.2, 0.1, 0.7], &[0.5, 0.3, 0.2]];
/// Near enough to be accepted often, and far enough to show if it were always.
const DRAFT: [&[f32]; 3] = [&[0.2, 0.6, 0.2], &[0.1, 0.2, 0.7], &[0.4, 0.45, 0.15]];
/// Sure of b after a, and unsure after b.
const UNSURE: [&[f32]; 3] = [&[0.05, 0.9, 0.05], &[0.4, 0.3, 0.3], &[0.9, 0.05, 0.05]];
const ALWAYS_C: [&[f32]; 3] = [&[0.01, 0.01, 0.98]; 3];
const OPEN: Sampling = Sampling {
    temperature: 1.0,
    top_k: 0,
    top_p: 1.0,
    ..Sampling::GREEDY
};

fn team(own: &[&[f32]], partner: &[&[f32]]) -> Lane<Script> {
    let mut lane = scripted(own);
    lane.set_partner(scripted(partner));
    lane
}

fn request(strategy: &str, max_tokens: usize, sampling: Sampling) -> CompletionRequest {
    CompletionRequest {
        strategy: Strategy::read(strategy).unwrap().0,
        ..CompletionRequest::plain("a".into(), max_tokens, sampling)
    }
}

fn write(
    lane: &mut Lane<Script>,
    strategy: &str,
    max_tokens: usize,
    sampling: Sampling,
) -> Completion {
    block_on(lane.complete(&request(strategy, max_tokens, sampling), &mut Silent)).unwrap()
}

/// Pearson's χ² of the letter pairs that it writes against the target's chain, which has 6 degrees
/// of freedom.
fn chi_square(lane: &mut Lane<Script>, strategy: &str) -> f32 {
    let mut counts = [[0.0f32; 3]; 3];
    for seed in 0..60 {
        let text = format!(
            "a{}",
            write(lane, strategy, 100, Sampling { seed, ..OPEN }).text
        );
        for pair in text.as_bytes().windows(2) {
            counts[usize::from(pair[0] - b'a')][usize::from(pair[1] - b'a')] += 1.0
        }
    }
    let row = |(counts, shares): (&[f32; 3], &[f32])| -> f32 {
        let expected = shares
            .iter()
            .map(|share| share * counts.iter().sum::<f32>());
        counts
            .iter()
            .zip(expected)
            .map(|(count, expected)| (count - expected).powi(2) / expected)
            .sum()
    };
    counts.iter().zip(TARGET).map(row).sum()
}

#[test]
fn sampled_speculation_keeps_the_targets_distribution() {
    /// Chance passes it once in a thousand times.
    const BOUND: f32 = 22.46;
    for strategy in ["draft=int8", "draft=lookup"] {
        let found = chi_square(&mut team(&TARGET, &DRAFT), strategy);
        assert!(found < BOUND, "{strategy}: {found}");
    }
    // What a rejection step that rejects nothing would tend to.
    assert!(chi_square(&mut scripted(&DRAFT), "") > 10.0 * BOUND);
}

#[test]
fn a_whole_draft_is_checked_in_one_pass_and_its_rejected_tokens_are_told() {
    let mut lane = team(&TARGET, &DRAFT);
    let mut watcher = Watcher::default();
    let answer = block_on(lane.complete(&request("draft=int8", 200, OPEN), &mut watcher)).unwrap();
    let work = answer.work.unwrap();
    let passes = lane.backend.passes.take();
    let checks = watcher.notes.iter().map(|note| match note {
        Note::Checked { accepted, rejected } => 1 + accepted + rejected.len(),
        other => panic!("{other:?}"),
    });
    assert!(checks.eq(passes.iter().map(|pass| pass[0].len())));
    assert!(
        0 < work.accepted && work.accepted < work.drafted && passes.len() + work.accepted == 200,
        "{work:?}"
    );
    assert_eq!(answer.ids, write(&mut lane, "", 200, OPEN).ids);
}

#[test]
fn a_continuous_batch_refills_a_place_at_once_and_a_static_one_waits() {
    let steps = |is_continuous| {
        let mut lane = scripted(&TARGET);
        let mut watcher = Watcher::default();
        let queue = Queue {
            requests: [1, 3, 2].map(|tokens| request("", tokens, OPEN)).into(),
            width: 2,
            is_continuous,
        };
        block_on(lane.serve(&queue, Sizes::BATCH_BYTES, &mut watcher)).unwrap();
        assert!(matches!(
            block_on(lane.serve(&queue, 1000, &mut Silent)),
            Err(Error::BatchTooLarge { sequences: 2, .. })
        ));
        assert_eq!(lane.backend.passes.take().len(), watcher.notes.len());
        let requests = |note| {
            if let Note::Stepped { requests, .. } = note {
                requests
            } else {
                Vec::new()
            }
        };
        watcher.notes.into_iter().map(requests).collect::<Vec<_>>()
    };
    assert_eq!(steps(true), [&[0, 1][..], &[1, 2], &[1, 2]]);
    assert_eq!(steps(false), [&[0, 1][..], &[1], &[1], &[2], &[2]]);
}

#[test]
fn best_of_reads_the_prompt_once_and_each_picker_has_its_way() {
    let mut lane = team(&TARGET, &ALWAYS_C);
    let voted = write(&mut lane, "best-of=16", 3, OPEN);
    assert_eq!(
        lane.backend
            .passes
            .take()
            .iter()
            .map(Vec::len)
            .collect::<Vec<_>>(),
        [1, 16, 16]
    );
    let work = voted.work.unwrap();
    assert_eq!((work.total_tokens, work.sequential_tokens), (48, 3));

    let copies = |text: &String| work.samples.iter().filter(|other| *other == text).count();
    assert_eq!(
        Some(copies(&voted.text)),
        work.samples.iter().map(copies).max()
    );
    let rarest = work.samples.iter().min_by_key(|text| copies(text)).unwrap();
    assert_ne!(&voted.text, rarest);
    assert_eq!(
        &write(&mut lane, &format!("best-of=16;checker={rarest}"), 3, OPEN).text,
        rarest
    );
    assert_eq!(
        write(&mut lane, "best-of=16;checker=none", 3, OPEN).text,
        voted.text
    );
    let cs = |text: &String| text.matches('c').count();
    assert_eq!(
        Some(cs(&write(&mut lane, "best-of=16;judge=f32", 3, OPEN).text)),
        work.samples.iter().map(cs).max()
    );
}

#[test]
fn greedy_best_of_has_the_greedy_answer_and_others() {
    let samples = write(&mut scripted(&TARGET), "best-of=4", 12, Sampling::GREEDY)
        .work
        .unwrap()
        .samples;
    assert!(samples[0] == "bca".repeat(4) && samples[1..].iter().any(|other| *other != samples[0]));
}

#[test]
fn refining_condenses_every_draft_and_answers_from_the_workspace_alone() {
    let mut lane = scripted(&TARGET);
    let mut watcher = Watcher::default();
    let answer = block_on(lane.complete(
        &request("refine=2;drafts=3;workspace=5", 9, OPEN),
        &mut watcher,
    ))
    .unwrap();
    let work = answer.work.unwrap();
    let passes = lane.backend.passes.take();
    assert_eq!(
        (work.total_tokens, work.sequential_tokens),
        (2 * (27 + 5) + 9, 2 * (9 + 5) + 9)
    );
    assert_eq!(
        watcher
            .notes
            .iter()
            .filter(|note| matches!(note, Note::Wrote(notes) if notes.len() == 5))
            .count(),
        2
    );
    // Of each prompt, what the cache did not already hold.
    let prompts: Vec<String> = passes
        .iter()
        .filter(|pass| pass[0].len() > 1)
        .map(|pass| lane.tokenizer.decode(&pass[0]).unwrap())
        .collect();
    let [.., condensing, refining] = &prompts[..] else {
        panic!("{prompts:?}")
    };
    assert!(
        work.samples[1..]
            .iter()
            .all(|draft| condensing.contains(draft) && !refining.contains(draft)),
        "{prompts:?}"
    );
    assert!(
        format!("a{}\na", work.notes.unwrap()).ends_with(refining),
        "{prompts:?}"
    );
}

#[test]
fn routing_hands_over_below_the_threshold_only() {
    let mut lane = team(&UNSURE, &ALWAYS_C);
    for (settings, text, handed_over) in [
        ("threshold=0.6", "baba", 0),
        ("threshold=0.7", "cccc", 4),
        ("per=token", "bcab", 1),
        ("per=token;threshold=1", "cccc", 4),
    ] {
        let answer = write(
            &mut lane,
            &format!("route=f32;{settings}"),
            4,
            Sampling::GREEDY,
        );
        assert_eq!(
            (&answer.text[..], answer.work.unwrap().handed_over),
            (text, handed_over),
            "{settings}"
        );
    }
    let confidence = write(&mut lane, "route=f32", 4, Sampling::GREEDY)
        .work
        .unwrap()
        .confidence
        .unwrap();
    assert!((confidence - 0.65).abs() < 1e-4);
}

#[test]
fn a_plan_is_the_strong_lanes_and_the_fast_lane_reads_it() {
    let mut remote = scripted(&UNSURE);
    remote.partner = Some(LoadedPartner::Remote(Box::new(|request| {
        Box::pin(async move { Ok("c".repeat(request.max_tokens)) })
    })));
    for mut lane in [team(&UNSURE, &ALWAYS_C), remote] {
        let answer = write(&mut lane, "planner=f32", 6, Sampling::GREEDY);
        assert_eq!(
            (&answer.text[..], answer.work.unwrap().notes),
            ("bababa", Some("ccc".into()))
        );
        assert_eq!(
            lane.tokenizer
                .decode(&lane.backend.passes.take()[0][0])
                .unwrap(),
            "accc\na"
        );
    }
}

#[test]
fn every_strategy_can_be_stopped_at_any_step_and_the_lane_goes_on() {
    let mut lane = team(&TARGET, &DRAFT);
    let strategies = [
        "draft=int8",
        "draft=lookup",
        "batch=3",
        "best-of=3;judge=f32",
        "refine=1",
        "route=f32;threshold=0.9",
        "route=f32;per=token",
        "planner=f32",
    ];
    for strategy in strategies {
        let known = write(&mut lane, strategy, 8, OPEN).ids;
        let stop_after = |lane: &mut Lane<_>, patience| {
            block_on(lane.complete(
                &request(strategy, 8, OPEN),
                &mut Watcher {
                    patience,
                    notes: Vec::new(),
                },
            ))
        };
        let stops = (0..).take_while(|&patience| {
            let is_stopped = stop_after(&mut lane, patience) == Err(Error::Stopped);
            assert_eq!(write(&mut lane, strategy, 8, OPEN).ids, known, "{strategy}");
            is_stopped
        });
        assert!(stops.count() > 3, "{strategy}");
    }
    assert_eq!(
        block_on(scripted(&TARGET).complete(&request("draft=int8", 8, OPEN), &mut Silent)),
        Err(Error::NoPartner)
    );
}
