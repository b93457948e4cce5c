//! The flags that choose a strategy. They have the names of a link's settings, and are a contract
//! too.

use clap::Args;
use photofinish_protocol::{Partner, Strategy};

#[derive(Args)]
#[command(next_help_heading = "Strategies, one at a time")]
pub struct StrategyFlags {
    /// Speculative decoding. The draft is a precision of this model, another model with its
    /// tokenizer, or the prompt
    #[arg(long, value_name = "[MODEL:]P|lookup")]
    draft: Option<String>,
    /// Answer as one of N simultaneous requests, from 1 to 16
    #[arg(long, value_name = "N")]
    batch: Option<String>,
    /// Write N samples in one batch, from 2 to 16, and pick one by vote
    #[arg(long, value_name = "N")]
    best_of: Option<String>,
    /// With --best-of: pick the sample that this model finds likeliest
    #[arg(long, value_name = "[MODEL:]P")]
    judge: Option<String>,
    /// With --best-of: pick the first sample that has these words
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    checker: Option<String>,
    /// Parallel-Distill-Refine, for 1 to 8 rounds
    #[arg(long, value_name = "ROUNDS")]
    refine: Option<String>,
    /// With --refine: the drafts of a round, from 2 to 16 [default: 4]
    #[arg(long, value_name = "N")]
    drafts: Option<String>,
    /// With --refine: the most tokens that the drafts are condensed into, up to 256 [default: 32]
    #[arg(long, value_name = "N")]
    workspace: Option<String>,
    /// Hand over to this strong lane when confidence is low. An endpoint gets the prompt, and
    /// PHOTOFINISH_KEY if set
    #[arg(long, value_name = "[MODEL:]P|[MODEL:]remote@URL")]
    route: Option<String>,
    /// With --route: the least confidence that keeps the fast lane's tokens, from 0 to 1 [default:
    /// 0.5]
    #[arg(long, value_name = "SHARE", allow_negative_numbers = true)]
    threshold: Option<String>,
    /// With --route: what is handed over [default: request]
    #[arg(long, value_name = "request|token")]
    per: Option<String>,
    /// This strong lane writes a short plan first. It is named as for --route
    #[arg(long, value_name = "LANE")]
    planner: Option<String>,
    /// Send each token through only K of a sparse model's experts
    #[arg(long, value_name = "K")]
    experts: Option<String>,
    /// Have a masked model fill in the answer in N passes. A <mask> in the prompt makes the answer
    /// a gap there
    #[arg(long, value_name = "N")]
    passes: Option<String>,
    /// With --passes: which places are filled first [default: random]
    #[arg(long, value_name = "random|confidence")]
    order: Option<String>,
    /// With --passes: the places that are finished before the next are begun, up to 64 [default:
    /// 32]
    #[arg(long, value_name = "N")]
    block: Option<String>,
}

impl StrategyFlags {
    pub fn read(&self) -> Result<(Strategy, Option<Partner<String>>), String> {
        Strategy::from_settings(&self.given())
    }

    /// By their names in a link.
    pub fn given(&self) -> Vec<(&str, &str)> {
        let flags = [
            ("draft", &self.draft),
            ("batch", &self.batch),
            ("best-of", &self.best_of),
            ("judge", &self.judge),
            ("checker", &self.checker),
            ("refine", &self.refine),
            ("drafts", &self.drafts),
            ("workspace", &self.workspace),
            ("route", &self.route),
            ("threshold", &self.threshold),
            ("per", &self.per),
            ("planner", &self.planner),
            ("experts", &self.experts),
            ("passes", &self.passes),
            ("order", &self.order),
            ("block", &self.block),
        ];
        flags
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.as_deref()?)))
            .collect()
    }
}
