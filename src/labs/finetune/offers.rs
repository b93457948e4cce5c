//! What the visitor can do with the task models: ask them, save one, and copy the code that calls
//! it.

use std::rc::Rc;

use leptos::prelude::*;
use leptos::task::spawn_local;
use photofinish_client::{
    BackendChoice, Client, Interruption, LaneSpec, Lanes, Lineup, Options, Work,
};
use photofinish_protocol::requests::Generate;
use photofinish_protocol::{Completion, CompletionRequest, ModelSource, Precision, Sampling};

use crate::browser::clipboard;
use crate::figures;
use crate::labs::lab::Lab;
use crate::labs::making::save_link;
use crate::state::findings::making::{Making, TaskModels};
use crate::views::console::Console;
use crate::views::status::error_line;
use crate::views::track::tag;

const CODE: &str = "import { load } from './photofinish/api.js';

const lane = await load({ model: './task.gguf' });
const { text, confidence } = await lane.generate({ prompt: 'Your message' });";

/// Each lane's name and its answer, or why there are none.
type Answers = Result<Vec<(String, Completion)>, String>;

struct Question(CompletionRequest);

impl Work for Question {
    type Output = Vec<(String, Completion)>;

    async fn perform(&self, lanes: &Lanes<'_>) -> Result<Self::Output, Interruption> {
        let mut answers = Vec::new();
        for lane in lanes.lanes() {
            let name = lanes.lineup.lanes[lane].source.title.clone();
            answers.push((
                name,
                lanes.ask_quietly(lane, Generate(self.0.clone())).await?,
            ));
        }
        Ok(answers)
    }
}

async fn ask(client: &Client, models: Vec<ModelSource>, message: &str) -> Answers {
    let lane = |source| LaneSpec::plain(source, Precision::Int8, BackendChoice::Cpu);
    let lineup = Lineup {
        lanes: models.into_iter().map(lane).collect(),
        reference: 0,
    };
    let question = Question(CompletionRequest::plain(
        message.into(),
        1,
        Sampling::GREEDY,
    ));
    match client.run(&lineup, &question).await {
        Ok(answers) => Ok(answers),
        Err(Interruption::Failed(failure)) => Err(failure.explain("Press Answer")),
        Err(_) => Ok(Vec::new()),
    }
}

#[component]
pub fn Offers(console: Console, lab: &'static Lab) -> impl IntoView {
    let models = console.watch_all(move |outcomes| {
        let making = outcomes
            .shown(lab.panel())
            .and_then(|race| race.found::<Making<TaskModels>>());
        let lanes = making.into_iter().flat_map(|making| &making.found.lanes);
        lanes.map(|(_, source)| source.clone()).collect::<Vec<_>>()
    });
    let link = move || models.read().last()?.files.first().map(save_link);
    let said = RwSignal::new("");
    let copy = move |_| {
        spawn_local(async move {
            let is_copied = clipboard::copy(CODE).await;
            said.try_set(if is_copied {
                "Copied."
            } else {
                "This browser would not copy it. Select the code instead."
            });
        })
    };
    view! {
        <Show when=move || !models.read().is_empty()>
            <Trial models />
            <div class="made">
                <p>
                    <span>"Save it:"</span>
                    {link}
                </p>
                <button type="button" on:click=copy>
                    "Copy the code"
                </button>
                <span role="status">{said}</span>
            </div>
            <pre class="code">{CODE}</pre>
        </Show>
    }
}

/// Its lanes have workers of their own, so they answer also while the lab goes on training.
#[component]
fn Trial(models: Memo<Vec<ModelSource>>) -> impl IntoView {
    let options = Options {
        threads: Some(1),
        ignores_shortage: true,
        skips_warm_up: false,
    };
    let client = StoredValue::new_local(Rc::new(Client::new(Rc::default(), options, drop)));
    on_cleanup(move || _ = client.try_with_value(|client| client.release()));
    let message = RwSignal::new(String::new());
    let answers = RwSignal::new(Answers::Ok(Vec::new()));
    Effect::new(move || {
        models.track();
        answers.set(Ok(Vec::new()));
    });
    let submit = move |event: web_sys::SubmitEvent| {
        event.prevent_default();
        let client = client.get_value();
        let models = models.get_untracked();
        let message = message.get_untracked();
        spawn_local(async move { _ = answers.try_set(ask(&client, models, &message).await) });
    };
    let shown = move || match answers.get() {
        Ok(answers) => answers
            .into_iter()
            .enumerate()
            .map(answer_line)
            .collect_view()
            .into_any(),
        Err(message) => error_line(message),
    };
    view! {
        <form class="trial" on:submit=submit>
            <input
                aria-label="A message to try"
                placeholder="Type a message"
                dir="auto"
                autocomplete="off"
                required
                on:input:target=move |input| message.set(input.target().value())
            />
            <button type="submit">"Answer"</button>
        </form>
        <div class="tried" role="status">{shown}</div>
    }
}

fn answer_line((lane, (name, answer)): (usize, (String, Completion))) -> impl IntoView {
    let sureness = figures::percent(answer.confidence.unwrap_or_default());
    let about = format!(
        "{sureness} sure, in {}",
        figures::duration(answer.timing.ttft_ms)
    );
    view! {
        <p>
            {tag(lane, name)}
            <b>
                <bdi>{answer.text}</bdi>
            </b>
            <span class="hint">{about}</span>
        </p>
    }
}
