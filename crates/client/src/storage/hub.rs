//! What the page asks a hub before a race. A failure is no answer.

use photofinish_protocol::ModelSource;
use photofinish_protocol::hub::{self, Choice};
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Headers, ReferrerPolicy, RequestCache, RequestInit, Response};

async fn ask(source: &ModelSource, method: &str, url: &str) -> Option<Response> {
    let options = RequestInit::new();
    let headers = Headers::new().ok()?;
    source
        .token
        .iter()
        .try_for_each(|token| headers.set("authorization", &format!("Bearer {token}")))
        .ok()?;
    options.set_method(method);
    options.set_headers(&headers);
    options.set_cache(RequestCache::NoStore);
    // The page's address can hold the prompt.
    options.set_referrer_policy(ReferrerPolicy::NoReferrer);
    let response: Response =
        JsFuture::from(web_sys::window()?.fetch_with_str_and_init(url, &options))
            .await
            .ok()?
            .unchecked_into();
    response.ok().then_some(response)
}

fn header(response: &Response, name: &str) -> Option<String> {
    response.headers().get(name).ok()?
}

fn length(response: &Response) -> Option<u64> {
    header(response, "content-length")?.parse().ok()
}

pub async fn text(response: Response) -> Option<String> {
    JsFuture::from(response.text().ok()?)
        .await
        .ok()?
        .as_string()
}

pub async fn size(source: &ModelSource, url: &str) -> Option<u64> {
    // A file on this device answers no HEAD, and its body is read only on demand.
    let method = if url.starts_with("blob:") {
        "GET"
    } else {
        "HEAD"
    };
    length(&ask(source, method, url).await?)
}

/// The GGUF files in the source's folder.
pub async fn gguf_choices(source: &ModelSource) -> Option<Vec<Choice>> {
    let folder = source.folder.as_ref()?;
    let listing = text(ask(source, "GET", &hub::listing_url(folder)?).await?).await?;
    Some(hub::choices(listing.as_bytes(), &source.id, folder)).filter(|choices| !choices.is_empty())
}
