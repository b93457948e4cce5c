use super::*;

fn weights(model: &str, hub: &str) -> RemoteFile {
    ModelSource::resolve(model, hub).unwrap().weights().unwrap()
}

#[test]
fn a_catalog_model_is_pinned_to_its_revision() {
    assert_eq!(
        ModelSource::resolve("DistilGPT2", DEFAULT_HUB).unwrap().id,
        "distilgpt2"
    );
    let file = weights("distilgpt2", "http://localhost:1/hub/");
    assert_eq!(
        file.url,
        "http://localhost:1/hub/distilbert/distilgpt2/resolve/2290a62682d06624634c1f46a6ad5be0f47f38aa/model.safetensors"
    );
    assert_eq!(file.pin.unwrap().bytes, 352_824_413);
}

#[test]
fn every_way_to_name_a_model_leads_to_its_weights() {
    for (model, url) in [
        (
            "a/b-1.5_c",
            "http://hub/a/b-1.5_c/resolve/main/model.safetensors",
        ),
        (
            "a/b/q/x.Q4_0.GGUF",
            "http://hub/a/b/resolve/main/q/x.Q4_0.GGUF",
        ),
        (
            "https://huggingface.co/a/b",
            "https://huggingface.co/a/b/resolve/main/model.safetensors",
        ),
        (
            "https://huggingface.co/a/b/tree/v2/",
            "https://huggingface.co/a/b/resolve/v2/model.safetensors",
        ),
        (
            "http://hub/a/b/blob/main/x.gguf?download=true",
            "http://hub/a/b/resolve/main/x.gguf",
        ),
        ("hf.co/a/b", "http://hub/a/b/resolve/main/model.safetensors"),
        (
            "https://hf.co/a/b/",
            "https://huggingface.co/a/b/resolve/main/model.safetensors",
        ),
        (
            "http://hub/a/b?show_file_info=q%2Fx.gguf",
            "http://hub/a/b/resolve/main/q/x.gguf",
        ),
        (
            "http://hub/a/b/tree/v2/q?show_file_info=q%2Fx.gguf",
            "http://hub/a/b/resolve/v2/q/x.gguf",
        ),
        (
            "a/b?show_file_info=x.gguf",
            "http://hub/a/b/resolve/main/x.gguf",
        ),
        ("a/b@v2", "http://hub/a/b/resolve/v2/model.safetensors"),
        (
            "a/b@refs/pr/1/x.gguf",
            "http://hub/a/b/resolve/refs%2Fpr%2F1/x.gguf",
        ),
        (
            "http://hub/a/b/tree/refs%2Fpr%2F1",
            "http://hub/a/b/resolve/refs%2Fpr%2F1/model.safetensors",
        ),
        (
            "https://x.test/x-00001-of-00002.gguf?s=1",
            "https://x.test/x-00002-of-00002.gguf?s=1",
        ),
        (
            "https://x.test/m/x.gguf?signature=1",
            "https://x.test/m/x.gguf?signature=1",
        ),
        ("https://x.test/m", "https://x.test/m/model.safetensors"),
        (
            "https://x.test/m/config.json",
            "https://x.test/m/model.safetensors",
        ),
    ] {
        let file = weights(model, "http://hub");
        assert_eq!((&file.url[..], file.pin), (url, None));
    }
}

#[test]
fn a_name_cannot_bend_the_url() {
    for name in [
        "",
        "gpt3",
        "../x",
        "a/..",
        "a/b/c",
        "a/b?x",
        "a/b#",
        "/b",
        "a/%2e",
        "a/b/../x.gguf",
        "file:///x",
        "a/b@",
        "a/b@..",
        "a/b%2F..%2Fx.gguf",
        "a/b?show_file_info=../x.gguf",
    ] {
        let error = ModelSource::resolve(name, DEFAULT_HUB).unwrap_err();
        assert!(error.to_string().contains("distilgpt2, gpt2"), "{name}");
    }
}

#[test]
fn a_token_goes_to_its_own_hub_alone() {
    let token = |model, token| {
        ModelSource::resolve(model, "http://hub")
            .unwrap()
            .with_token("http://hub/", token)
            .map(|one| one.token)
    };
    assert_eq!(token("a/b", " hf_1\n"), Ok(Some("hf_1".into())));
    for elsewhere in [
        "http://hub.test/x.gguf",
        "http://hub:81/x.gguf",
        "https://huggingface.co/a/b",
    ] {
        assert_eq!(token(elsewhere, "hf_1"), Ok(None));
    }
    assert_eq!(
        [token("a/b", " "), token("a/b", "hf_é")],
        [Ok(None), Err(UnknownModel::Token)]
    );
}

#[test]
fn a_shard_stays_beside_its_index() {
    let parse = |name: &str| {
        ShardIndex::parse(
            serde_json::json!({"weight_map": {"w": name}})
                .to_string()
                .as_bytes(),
        )
    };
    assert_eq!(
        parse("a-1.safetensors").unwrap().shards(),
        ["a-1.safetensors"]
    );
    for name in [
        "../a.safetensors",
        "/a.safetensors",
        "a\\b.safetensors",
        "config.json",
    ] {
        assert!(parse(name).is_err(), "{name}");
    }
}

#[test]
fn chosen_files_make_one_model() {
    let of = |names: &[&str]| {
        let file = |name: &&str| RemoteFile::unpinned(name.to_string(), name.to_string());
        ModelSource::of_files(names.iter().map(file).collect())
    };
    assert_eq!(
        of(&["README.md", "x.gguf"]).unwrap().gguf().unwrap().url,
        "x.gguf"
    );
    let renamed = of(&["config.json", "model (1).safetensors"]).unwrap();
    assert_eq!(
        renamed.file("model.safetensors").unwrap().url,
        "model (1).safetensors"
    );
    assert_eq!(of(&["a.gguf", "b.gguf"]), Err(UnknownModel::Files));
    assert_eq!(
        of(&["a-00002-of-00002.gguf", "a-00001-of-00002.gguf"])
            .unwrap()
            .id,
        "a-00001-of-00002.gguf"
    );
    assert_eq!(
        of(&["a-00001-of-00002.gguf", "b-00002-of-00002.gguf"]),
        Err(UnknownModel::Files)
    );
    assert_eq!(of(&["model.bin"]), Err(UnknownModel::Files));
}
