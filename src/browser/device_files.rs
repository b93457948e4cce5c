//! Files that the visitor chooses or drops, and files that the page gives back.

use js_sys::Array;
use leptos::prelude::{document, set_timeout};
use photofinish_protocol::{ModelFile, ModelSource, RemoteFile, is_gguf};
use photofinish_tasks::text::{self, TextError};
use wasm_bindgen::prelude::*;
use web_sys::{Blob, File, FileList, HtmlElement, Url};
use web_time::Duration;

#[wasm_bindgen(raw_module = "./page/text-file.js")]
extern "C" {
    /// It throws a message.
    #[wasm_bindgen(catch, js_name = readText)]
    async fn read_text(file: &File) -> Result<JsValue, JsValue>;
}

pub fn listed(files: Option<FileList>) -> Vec<File> {
    files
        .iter()
        .flat_map(|files| (0..files.length()).filter_map(|index| files.get(index)))
        .collect()
}

/// Whether dropped files are meant as a model, not as a test set.
pub fn look_like_a_model(files: &[File]) -> bool {
    let is_part = |name: String| {
        is_gguf(&name)
            || [".safetensors", ".bin", ".onnx", ".pt"]
                .iter()
                .any(|ending| name.ends_with(ending))
            || ModelFile::BASIC.iter().any(|file| file.name() == name)
    };
    files.len() > 1 || files.iter().map(File::name).any(is_part)
}

/// The workers read the files through their object URLs, so none is copied.
pub fn model(files: &[File]) -> Result<ModelSource, String> {
    let address = |file: &File| {
        Some(RemoteFile::unpinned(
            file.name(),
            Url::create_object_url_with_blob(file).ok()?,
        ))
    };
    ModelSource::of_files(files.iter().filter_map(address).collect())
        .map_err(|error| error.to_string())
}

/// Like `model`, for files whose own names say too little.
pub fn model_called(title: &str, files: &[File]) -> Result<ModelSource, String> {
    model(files).map(|source| ModelSource {
        id: title.into(),
        title: title.into(),
        ..source
    })
}

pub async fn text(file: &File) -> Result<String, String> {
    let name = file.name();
    if file.size() > text::MAX_BYTES as f64 {
        return Err(TextError::TooLarge(name, text::MAX_BYTES).to_string());
    }
    let outcome = read_text(file)
        .await
        .map(|text| text.as_string().unwrap_or_default());
    outcome.map_err(|message| message.as_string().unwrap_or_default())
}

/// Offers the text as a download.
pub fn save(name: &str, text: &str) -> Option<()> {
    save_blob(
        name,
        &Blob::new_with_str_sequence(&Array::of1(&text.into())).ok()?,
    )
}

pub fn save_blob(name: &str, blob: &Blob) -> Option<()> {
    let url = Url::create_object_url_with_blob(blob).ok()?;
    let link: HtmlElement = document().create_element("a").ok()?.unchecked_into();
    link.set_attribute("href", &url)
        .and_then(|()| link.set_attribute("download", name))
        .ok()?;
    link.click();
    set_timeout(
        move || _ = Url::revoke_object_url(&url),
        Duration::from_secs(60),
    );
    Some(())
}
