use super::*;

pub fn form(pairs: &[(&str, &str)]) -> Form {
    Form::from_pairs(pairs)
}

fn linked(pairs: &[(&str, &str)]) -> Result<(Start, BackendChoice), String> {
    Ok((
        form(pairs).start()?,
        form(pairs).lineup(DEFAULT_HUB)?.lanes[0].backend,
    ))
}

#[test]
fn the_reference_stays_with_its_lane() {
    let mut form = form(&[("preset", " Ladder"), ("model", "gpt2")]);
    form.reference = 2;
    form.remove_lane(0);
    let Lineup { lanes, reference } = form.lineup(DEFAULT_HUB).unwrap();
    assert_eq!(
        (lanes[reference].precision, &lanes[reference].source.id[..]),
        (Precision::Int8, "gpt2")
    );
    form.remove_lane(1);
    assert_eq!(form.lanes[form.reference].precision, Precision::F32);
}

#[test]
fn two_opened_models_of_one_name_both_stay_also_when_a_saved_race_opens() {
    let files = |url: &str| {
        let file =
            photofinish_protocol::RemoteFile::unpinned("model.safetensors".into(), url.into());
        ModelSource::of_files(vec![file]).unwrap()
    };
    let mut own = form(&[("set", "mine")]);
    own.open(files("blob:broken"), &[]);
    own.open(files("blob:a"), &[&files("blob:broken")]);
    own.open(files("blob:b"), &[]);
    own.lanes[0].model = "model.safetensors".into();
    own.lanes[1].model = own.model.clone();
    let link = own.to_link();
    let saved = form(
        &link
            .iter()
            .map(|pair| (pair.0, &pair.1[..]))
            .collect::<Vec<_>>(),
    );
    assert!(saved.lineup("").unwrap_err().contains("they are not open"));
    let mut later = own.clone();
    later.adopt(Form {
        openings: "blob:c".into(),
        ..saved.clone()
    });
    assert!(later.lineup("").unwrap_err().contains("they are not open") && later.opened.len() == 2);
    own.adopt(Form {
        openings: own.marks_of(&own.lineup("").unwrap()),
        ..saved
    });
    let urls: Vec<_> = own
        .lineup("")
        .unwrap()
        .lanes
        .iter()
        .map(|lane| lane.source.files[0].url.clone())
        .collect();
    assert_eq!(
        (urls, &*own.set),
        (vec!["blob:a".to_owned(), "blob:b".to_owned()], "mine")
    );
}

#[test]
fn a_token_serves_only_its_hub_and_enters_no_link() {
    let mut typed = Form {
        token: (DEFAULT_HUB.into(), "SECRET".into()),
        ..form(&[])
    };
    let token = |form: &Form| {
        form.lineup(&form.hub).unwrap().lanes[0]
            .source
            .token
            .clone()
    };
    assert_eq!(token(&typed).unwrap(), "SECRET");
    assert!(!format!("{:?}", typed.to_kept()).contains("SECRET"));
    typed.adopt(form(&[("hub", "https://elsewhere.test")]));
    assert_eq!(token(&typed), None);
}

#[test]
fn choosing_chat_swaps_only_what_cannot_chat() {
    for (model, prompt, after) in [
        (
            "gpt2",
            EXAMPLES[1].1,
            (default_model(true), CHAT_EXAMPLES[1].1),
        ),
        ("a/b", "Mine", ("a/b", "Mine")),
    ] {
        let mut form = form(&[("model", model), ("prompt", prompt)]);
        form.set_chat(true);
        assert_eq!((&form.model[..], form.start().unwrap().asked()), after);
    }
}

#[test]
fn the_page_samples_by_default() {
    let (entry, backend) = linked(&[]).unwrap();
    assert_eq!(
        (entry.sampling, entry.max_tokens, backend),
        (Sampling::READABLE, 64, BackendChoice::Auto)
    );
}

#[test]
fn a_link_fills_in_the_form_in_any_ordinary_spelling() {
    let (entry, backend) = linked(&[
        ("prompt", " a\n"),
        ("temperature", " 0,5"),
        ("backend", "CPU"),
        ("max-tokens", ""),
    ])
    .unwrap();
    assert_eq!((entry.asked(), entry.sampling.temperature), (" a\n", 0.5));
    assert_eq!((backend, entry.max_tokens), (BackendChoice::Cpu, 64));
}

#[test]
fn the_way_out_of_a_mistake_is_one_that_its_place_has() {
    let said = |surface, lab: Option<&str>| {
        let mut form = form(&[("seed", "x")]);
        form.surface = surface;
        form.lab = lab.map(String::from);
        form.sampling().unwrap_err()
    };
    assert!(said(Surface::Page, None).ends_with("under Settings."));
    assert!(said(Surface::Tag, None).ends_with("in the tag."));
    assert!(said(Surface::Tag, Some("batching")).ends_with("under Settings."));
    assert!(said(Surface::Api, None).ends_with("not “x”."));
}

#[test]
fn a_mistake_is_named() {
    for (name, value, cause) in [
        ("prompt", " \n", "prompt is empty"),
        ("max-tokens", "0", "Max tokens must be"),
        ("max-tokens", "1.5", "not “1.5”"),
        ("temperature", "hot", "Temperature must be a number"),
        ("temperature", "NaN", "Temperature must be a number"),
        ("temperature", "1e99", "from 0 to 100"),
        ("backend", "tpu", "auto, cpu, gpu or burn"),
        ("preset", "best", "only int8, teacher"),
        ("lanes", "int8", "two to four lanes, not 1"),
        ("lanes", "int8 int7", "not “int7”"),
        ("lanes", "int8 f32@tpu", "auto, cpu, gpu or burn"),
        ("lanes", "int8 remote@ftp://h", "needs an endpoint"),
        ("lanes", "int8 f32;draft=int7", "not “int7”"),
        ("reference", "3", "from 1 to 2"),
        ("turns", "{", "JSON list"),
        ("choices", "a\na", "given twice"),
        ("schema", "{type}", "not JSON"),
    ] {
        let message = linked(&[(name, value)]).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}
