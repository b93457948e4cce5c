//! The list of the labs.

use super::lab::Lab;
use super::{
    batching, best_file, best_of, diffusion, distill, experts, finetune, memory_wall, refine,
    routing, speculation, worth_it,
};
use crate::figures;
use crate::form::settings;

pub static LABS: [&Lab; 12] = [
    &speculation::LAB,
    &batching::LAB,
    &best_of::LAB,
    &refine::LAB,
    &routing::LAB,
    &experts::LAB,
    &diffusion::LAB,
    &memory_wall::LAB,
    &worth_it::LAB,
    &best_file::LAB,
    &distill::LAB,
    &finetune::LAB,
];

pub fn named(name: &str) -> Result<&'static Lab, String> {
    let unknown = || {
        format!(
            "There is no lab called “{name}”, only {}.",
            LABS.map(|lab| lab.name).join(", ")
        )
    };
    LABS.into_iter()
        .find(|lab| lab.name == name)
        .ok_or_else(unknown)
}

/// Names an input that no lab has. All labs share the `inputs` parameter.
pub fn unknown_input(lab: &Lab, inputs: &str) -> Option<String> {
    let all: Vec<_> = LABS.iter().flat_map(|lab| lab.input_names()).collect();
    let name = settings::names(inputs)
        .find(|name| !all.iter().any(|known| known.eq_ignore_ascii_case(name)))?;
    Some(format!(
        "There is no input called {}, only {}.",
        figures::excerpt(name),
        lab.input_names().join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use photofinish_protocol::Strategy;

    use super::*;
    use crate::form::link::read_lab_lanes;

    #[test]
    fn each_lab_accepts_the_lanes_that_it_offers() {
        for lab in LABS {
            for (label, lanes) in ["distilgpt2", " GPT2", "a/b"]
                .into_iter()
                .flat_map(|model| lab.choices(model))
            {
                let strategy = Strategy::read(&read_lab_lanes(&lanes).unwrap().0[0].strategy)
                    .unwrap()
                    .0;
                assert!((lab.accepts)(&strategy), "{label}");
            }
        }
        let usual = |model| routing::LAB.choices(model).remove(0).1;
        assert_eq!(
            ["distilgpt2", "a/b"].map(usual),
            ["int8;route=gpt2:f32;per=token", "int4;route=f32;per=token"]
        );
        assert_eq!(
            speculation::LAB.choices("GPT2")[3].1,
            "f32;draft=distilgpt2:int8"
        );
    }
}
