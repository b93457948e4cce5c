//! Speculation and batching change the speed, and no token.

use photofinish_protocol::{Queue, Strategy};
use pollster::block_on;

use super::{fixtures, load, tiny_models};
use crate::{
    Backend, CompletionRequest, Device, Lane, Precision, Prompt, Sampling, Silent, Sizes, TokenId,
};

/// With a quantized copy, another model of the same tokenizer, and lookup.
pub fn drafts_change_no_token<D: Device>(device: impl Fn() -> D) {
    let model = |name: &str, precision| load(device(), &fixtures().join(name), precision);
    let mut lane = model("tiny-gpt2", Precision::F32);
    let drafts = [
        ("tiny-gpt2", Precision::Int8),
        ("tiny-gpt2", Precision::Int4),
        ("tiny-llama", Precision::Int8),
    ];
    for draft in drafts.map(Some).into_iter().chain([None]) {
        if let Some((name, precision)) = draft {
            lane.set_partner(model(name, precision));
        }
        let mut drafted = 0;
        let mut accepted = 0;
        // The last prompt nearly fills the context.
        for (length, sampling) in [
            (1, Sampling::GREEDY),
            (70, Sampling::GREEDY),
            (9, Sampling::READABLE),
            (245, Sampling::GREEDY),
        ] {
            let plain = CompletionRequest::plain(
                Prompt::Tokens((0..length).map(|at| TokenId(40 + at % 9)).collect()),
                40,
                sampling,
            );
            let request = CompletionRequest {
                strategy: if draft.is_some() {
                    Strategy::Draft
                } else {
                    Strategy::Lookup
                },
                ..plain.clone()
            };
            let [found, known] =
                [request, plain].map(|request| block_on(lane.time(&request, &mut Silent)).unwrap());
            assert_eq!(
                (found.ids, found.text, found.stop),
                (known.ids, known.text, known.stop),
                "{draft:?} after {length}"
            );
            (drafted, accepted) = found.work.map_or((0, 0), |work| {
                (drafted + work.drafted, accepted + work.accepted)
            });
        }
        let is_copy = draft.is_some_and(|draft| draft.0 == "tiny-gpt2");
        assert!(
            drafted > 0 && (!is_copy || accepted > 30),
            "{accepted} of {drafted} from {draft:?}"
        );
    }
    // Windows and convolutions move over what was drafted and thrown away.
    for folder in tiny_models() {
        let mut lane = load(device(), &folder, Precision::F32);
        lane.set_partner(load(device(), &folder, Precision::Int4));
        let plain =
            CompletionRequest::plain("The lighthouse keeper".into(), 60, Sampling::READABLE);
        let requests = [
            CompletionRequest {
                strategy: Strategy::Draft,
                ..plain.clone()
            },
            plain,
        ];
        let [found, known] =
            requests.map(|request| block_on(lane.time(&request, &mut Silent)).unwrap().ids);
        assert_eq!(found, known, "{folder:?}");
    }
}

/// Requests of many lengths join and leave around each other.
pub fn batches_change_no_token<D: Device>(device: impl Fn() -> D) {
    for (name, precision) in [
        ("tiny-gpt2", Precision::Int8),
        ("tiny-llama", Precision::F32),
        ("tiny-gemma3_text", Precision::F32),
        ("tiny-granitemoe", Precision::Int8),
        ("tiny-lfm2", Precision::F32),
    ] {
        let mut lane = load(device(), &fixtures().join(name), precision);
        let request = |index: u32| {
            let prompt = (0..[1, 5, 12, 70, 2][index as usize % 5])
                .map(|at| TokenId(10 + index * 7 + at))
                .collect();
            CompletionRequest::plain(
                Prompt::Tokens(prompt),
                1 + index as usize * 5 % 13,
                Sampling::GREEDY,
            )
        };
        let requests: Vec<CompletionRequest> = (0..20).map(request).collect();
        let alone: Vec<_> = requests
            .iter()
            .map(|request| block_on(lane.complete(request, &mut Silent)).unwrap().ids)
            .collect();
        for (width, is_continuous) in [(3, true), (16, true), (5, false)] {
            let queue = Queue {
                requests: requests.clone(),
                width,
                is_continuous,
            };
            let served = block_on(lane.serve(&queue, Sizes::BATCH_BYTES, &mut Silent)).unwrap();
            assert_eq!(
                served
                    .into_iter()
                    .map(|request| request.ids)
                    .collect::<Vec<_>>(),
                alone,
                "{name}, {width} wide"
            );
        }
        let shared = CompletionRequest {
            strategy: Strategy::Batch(16),
            ..request(2)
        };
        assert_eq!(
            block_on(lane.complete(&shared, &mut Silent)).unwrap().ids,
            alone[2]
        );
        answers_together_as_alone(&mut lane);
    }
}

/// The requests share an opening, and some end at a stop text.
fn answers_together_as_alone(lane: &mut Lane<impl Backend>) {
    let request = |seed: u32| {
        let prompt = format!("The keeper said{}", " more".repeat(seed as usize % 4));
        let sampling = Sampling {
            seed,
            ..Sampling::READABLE
        };
        let mut request =
            CompletionRequest::plain(Prompt::Text(prompt), seed as usize % 7, sampling);
        request.constraints.stop = vec!["e".into()];
        request
    };
    let requests: Vec<_> = (0..15).map(request).collect();
    let borrowed: Vec<_> = requests.iter().collect();
    let together = block_on(lane.complete_together(&borrowed, Sizes::BATCH_BYTES, &mut Silent));
    for (request, found) in requests.iter().zip(together.unwrap().unwrap()) {
        let known = block_on(lane.complete(request, &mut Silent)).unwrap();
        assert!(found.is_batched && !known.is_batched);
        assert_eq!(
            (found.ids, found.text, found.stop),
            (known.ids, known.text, known.stop)
        );
    }
}

/// `experts=K` writes what a model whose config says K does, and the backend tells the experts that
/// the plain one takes.
pub fn runs_fewer_experts<D: Device>(device: D) {
    use super::{edit, files, try_load};
    use crate::plain::PlainDevice;

    let folder = fixtures().join("tiny-granitemoe");
    let mut lane = load(device.clone(), &folder, Precision::F32);
    let mut changed = files(&folder);
    edit(&mut changed, "config.json", |config| {
        config["num_experts_per_tok"] = 1.into()
    });
    let mut narrow = try_load(device, changed, Precision::F32).unwrap();
    let plain = CompletionRequest::plain("The lighthouse keeper".into(), 12, Sampling::GREEDY);
    let ids = |lane: &mut crate::Lane<D::Backend>, strategy| {
        block_on(lane.complete(
            &CompletionRequest {
                strategy,
                ..plain.clone()
            },
            &mut Silent,
        ))
        .map(|answer| answer.ids)
    };
    let [all, one, again] =
        [Strategy::Plain, Strategy::Experts(1), Strategy::Plain].map(|how| ids(&mut lane, how));
    assert_eq!((&one, &again), (&ids(&mut narrow, Strategy::Plain), &all));
    assert_ne!(one, all);
    assert_eq!(
        ids(&mut lane, Strategy::Experts(3)),
        Err(crate::Error::TooManyExperts {
            asked: 3,
            trained: 2
        })
    );

    let tokens: Vec<_> = (0..70)
        .map(|index| crate::TokenId(index * 37 % 331))
        .collect();
    let known = block_on(load(PlainDevice, &folder, Precision::F32).routing(&tokens))
        .unwrap()
        .chosen;
    assert_eq!([known.len(), known[0].len(), known[0][0].len()], [70, 2, 2]);
    assert_eq!(block_on(lane.routing(&tokens)).unwrap().chosen, known);
}
