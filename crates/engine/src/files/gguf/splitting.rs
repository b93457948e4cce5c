//! The ways to split a text before its byte pairs are merged. A GGUF file gives only a name for its
//! own.

use serde_json::{Value, json};

pub struct Splitting {
    /// Files that we write have the first.
    pub names: &'static [&'static str],
    /// As `tokenizer.json` has it.
    pub pre_tokenizer: Value,
    /// Whether a piece that is itself a token is taken whole, whatever the merges would make of
    /// it. Such a model also starts a text with its start token, unless the file says
    /// otherwise.
    pub is_llama3: bool,
}

#[inline(never)]
pub fn byte_level(splits_words: bool) -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": splits_words})
}

// Each `json!` is much code, which inlining would repeat in the workers.
#[inline(never)]
pub fn all() -> [Splitting; 7] {
    let sequence = |steps: &[Value]| json!({"type": "Sequence", "pretokenizers": steps});
    let split = |pattern: &str| json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
    let around = |[letters, number, signs]: [&str; 3]| {
        let words = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?";
        let spaces = r"[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
        let pattern = format!("{words}{letters}|{number}| ?{signs}{spaces}");
        sequence(&[split(&pattern), byte_level(false)])
    };
    let with_numbers = |number| around([r"\p{L}+", number, r"[^\s\p{L}\p{N}]+"]);
    let with_marks = around([r"[\p{L}\p{M}]+", r"\p{N}", r"[^\s\p{L}\p{M}\p{N}]+"]);
    let digits = json!({"type": "Digits", "individual_digits": true});
    let gpt2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
    let [signs, words, numbers, triples] =
        [r"[\p{P}$+<=>^~|]+", gpt2, r"\p{N}+", "[0-9]{3}"].map(split);
    let known = |names, pre_tokenizer| Splitting {
        names,
        pre_tokenizer,
        is_llama3: false,
    };
    [
        known(&["gpt-2"], byte_level(true)),
        known(
            &["smollm", "starcoder", "refact"],
            sequence(&[digits, byte_level(true)]),
        ),
        known(&["qwen2", "deepseek-r1-qwen"], with_numbers(r"\p{N}")),
        known(&["qwen35"], with_marks),
        known(&["dbrx", "smaug-bpe"], with_numbers(r"\p{N}{1,3}")),
        Splitting {
            is_llama3: true,
            ..known(
                &["llama-bpe", "llama3", "llama-v3", "lfm2"],
                with_numbers(r"\p{N}{1,3}"),
            )
        },
        known(
            &["default"],
            sequence(&[signs, words, numbers, triples, byte_level(false)]),
        ),
    ]
}

impl Splitting {
    /// The one that a `tokenizer.json` has, if any.
    pub fn of(json: &Value) -> Option<Self> {
        let mut own = json["pre_tokenizer"].clone();
        // Offsets change no token.
        for step in own
            .get_mut("pretokenizers")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            if let Some(trims) = step.get_mut("trim_offsets") {
                *trims = true.into();
            }
            // The known patterns match every character, so keeping only their matches is to isolate
            // those.
            if step["behavior"] == "Removed" && step["invert"] == true {
                step["behavior"] = "Isolated".into();
                step["invert"] = false.into();
            }
        }
        all().into_iter().find(|known| {
            known.pre_tokenizer == own
                && known.is_llama3 == (json["model"]["ignore_merges"] == true)
        })
    }
}
