use photofinish_protocol::Endpoint;

use super::*;
use crate::form::tests::form;

fn shared(form: &Form) -> Form {
    let link = form.to_link();
    Form::from_link(
        |name| {
            link.iter()
                .find(|pair| pair.0 == name)
                .map(|pair| pair.1.clone())
        },
        Vec::new(),
    )
}

#[test]
fn a_link_restores_the_form() {
    let lanes = "INT4@GPU, https://x.test:8/m.gguf:f32 \
                     llama3:8b:remote@http://h:1/v1#priority int8;best-of=2;checker=a%2C%20b";
    let rich = form(&[
        ("lanes", lanes),
        ("reference", "2"),
        ("chat", ""),
        ("system", "Be <b>rief"),
        ("turns", r#"["a", "b\n"]"#),
        ("seed", "7"),
        ("thinking", "off"),
        ("top-k", "3"),
        ("stop", " "),
        ("choices", " a\n b"),
    ]);
    let found: Vec<_> = rich
        .lanes
        .iter()
        .map(|lane| (&lane.model[..], &lane.backend[..]))
        .collect();
    assert_eq!(
        found,
        [
            ("", "gpu"),
            ("https://x.test:8/m.gguf", ""),
            ("llama3:8b", REMOTE),
            ("", "")
        ]
    );
    assert_eq!(rich.lanes[3].strategy, "best-of=2;checker=a, b");
    assert_eq!(
        (
            rich.reference,
            rich.turns[1].role,
            &rich.lanes[2].endpoint.tier[..]
        ),
        (1, Role::Assistant, "priority")
    );
    for form in [
        rich,
        form(&[]),
        form(&[("preset", "ladder"), ("prompt", "")]),
    ] {
        assert_eq!(shared(&form), form);
    }
    assert_eq!(form(&[]).to_link().len(), 2);
}

#[test]
fn a_name_with_a_space_a_comma_or_a_semicolon_survives() {
    let mut named = form(&[("lanes", "int8 m:remote@http://h/v1#t")]);
    named.lanes[0].model = "my model, v2; final.gguf".into();
    named.lanes[1].model = "a, b".into();
    named.lanes[1].endpoint.tier = "c d".into();
    assert_eq!(shared(&named), named);
    named.lanes[0].model = "https://h/a b,c%20d.gguf".into();
    assert_eq!(
        shared(&named).lanes[0].model,
        "https://h/a%20b%2Cc%20d.gguf"
    );
}

#[test]
fn every_path_becomes_a_url_for_another_page() {
    let lanes = "./b.gguf:int8;draft=/c/:int4 gpt2:f32 ./d:remote@http://e/v1";
    let own = form(&[("model", "../a.gguf"), ("hub", "hub"), ("lanes", lanes)]);
    let link = own
        .portable(|path| Some(format!("http://h/{}", path.trim_start_matches(['.', '/']))))
        .to_link();
    let value = |name| &link.iter().find(|pair| pair.0 == name).unwrap().1;
    assert_eq!(
        [value("model"), value("hub")],
        ["http://h/a.gguf", "http://h/hub"]
    );
    assert_eq!(
        value("lanes"),
        "http://h/b.gguf:int8;draft=http://h/c/:int4,gpt2:f32,./d:remote@http://e/v1"
    );
}

#[test]
fn a_parameter_without_an_effect_is_named() {
    let ignored = |names: &str| {
        Form {
            given: names.split(' ').map(Into::into).collect(),
            ..form(&[])
        }
        .ignored(&["set"])
    };
    assert_eq!(ignored("preset chat system utm_source fbclid"), None);
    assert_eq!(
        ignored("lanes preset system max_tokens set").unwrap(),
        "“preset”, “system”, “max_tokens” and “set” have no effect here."
    );
}

#[test]
fn no_key_enters_a_link_wherever_it_was_typed() {
    for url in [
        "https://h/v1",
        "https://h/v1?key=SECRET",
        "https://me:SECRET@h/v1",
        "https://h/v1#SECRET",
    ] {
        let mut form = form(&[("lanes", "f32 remote@")]);
        form.lanes[1].endpoint = Endpoint {
            url: url.into(),
            ..Endpoint::default()
        };
        form.lanes[1].set_key("SECRET".into());
        form.lanes[0].strategy = format!("route=remote@{}", url.replace('#', "?"));
        assert!(
            form.to_link()
                .iter()
                .all(|(_, value)| !value.contains("SECRET")),
            "{url}"
        );
    }
}

#[test]
fn fuzz() {
    let good = [
        "lanes=gpt2:int8@cpu;route=x/y:f32;per=token;threshold=0.5,m:remote@http://h:1/v1#t&reference=1&top-p=0,5e0&seed=7",
        r#"model=https://huggingface.co/a/b/blob/main/x.gguf&lanes=f32;refine=2;drafts=3 int4;best-of=2;checker=a&chat=on&turns=["a","b"]"#,
        "preset=ladder&model=a/b&max-tokens=9&temperature=1.5&backend=gpu",
    ];
    photofinish_fuzz::fuzz("link", 3000, &good.map(str::as_bytes), |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let form = form(
            &text
                .split('&')
                .filter_map(|pair| pair.split_once('='))
                .collect::<Vec<_>>(),
        );
        [&form, &shared(&form)].map(|form| form.lineup(DEFAULT_HUB).is_ok() && form.start().is_ok())
            [0]
    });
}

#[test]
fn a_flag_is_on_unless_it_says_otherwise() {
    let flags = [None, Some(""), Some("1"), Some("False")];
    assert_eq!(
        flags.map(|on| is_on(on.map(Into::into))),
        [false, true, true, false]
    );
}
