//! A race as a file. `www/embed/saved-race.js` has its format, since a widget replays one without
//! WebAssembly.

use js_sys::{Date, JSON, Object, Reflect};
use photofinish_client::scope::{property, to_js};
use wasm_bindgen::prelude::*;
use web_sys::{Blob, File, HtmlElement, UrlSearchParams};

use crate::state::record::Record;

#[wasm_bindgen(raw_module = "./embed/saved-race.js")]
extern "C" {
    /// It has passed that script's checks.
    #[derive(Clone)]
    pub type SavedRace;

    #[wasm_bindgen(method, getter, js_name = recordedAt)]
    pub fn recorded_at(this: &SavedRace) -> String;

    #[wasm_bindgen(method, getter)]
    pub fn report(this: &SavedRace) -> JsValue;

    #[wasm_bindgen(js_name = summaryOf)]
    pub fn summary_of(race: &SavedRace) -> String;

    #[wasm_bindgen(js_name = describeDevice)]
    pub fn describe_device() -> String;

    fn stamp(record: JsValue) -> SavedRace;

    #[wasm_bindgen(catch, js_name = parseRace)]
    fn parse_race(json: &str, name: &str) -> Result<SavedRace, JsValue>;

    #[wasm_bindgen(catch, js_name = readRace)]
    async fn read_race(file: &File, name: &str) -> Result<JsValue, JsValue>;
}

#[wasm_bindgen(raw_module = "./page/stage.js")]
extern "C" {
    fn present(stage: &HtmlElement, race: &SavedRace);

    #[wasm_bindgen(catch, js_name = drawPicture)]
    async fn draw_picture(race: &SavedRace) -> Result<JsValue, JsValue>;
}

fn message_of(thrown: JsValue) -> String {
    property(&thrown, "message").as_string().unwrap_or_default()
}

impl SavedRace {
    /// With the time and the device of now.
    pub fn new(record: &Record) -> Self {
        stamp(to_js(record))
    }

    pub fn parse(json: &str) -> Option<Self> {
        parse_race(json, "A kept race").ok()
    }

    pub async fn read(file: &File) -> Result<Self, String> {
        read_race(file, &file.name())
            .await
            .map(JsCast::unchecked_into)
            .map_err(message_of)
    }

    pub fn to_json(&self) -> String {
        JSON::stringify(self).map(String::from).unwrap_or_default()
    }

    pub fn prompt(&self) -> String {
        property(&self.report(), "prompt")
            .as_string()
            .unwrap_or_default()
    }

    /// In milliseconds since 1970.
    pub fn time(&self) -> f64 {
        Date::parse(&self.recorded_at())
    }

    /// Such as `2 Jan 2027, 15:04`.
    pub fn when(&self) -> String {
        let style = Object::new();
        _ = Reflect::set(&style, &"dateStyle".into(), &"medium".into());
        _ = Reflect::set(&style, &"timeStyle".into(), &"short".into());
        Date::new(&self.time().into())
            .to_locale_string("en-GB", &style)
            .into()
    }

    /// Its form, as a link has it.
    pub fn parameters(&self) -> Option<UrlSearchParams> {
        UrlSearchParams::new_with_str_sequence_sequence(&property(self, "parameters")).ok()
    }

    pub fn replay_on(&self, stage: &HtmlElement) {
        present(stage, self);
    }

    /// A PNG image.
    pub async fn picture(&self) -> Result<Blob, String> {
        draw_picture(self)
            .await
            .map(JsCast::unchecked_into)
            .map_err(message_of)
    }
}
