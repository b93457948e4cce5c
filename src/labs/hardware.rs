//! Other hardware and larger models, as their makers publish them.

/// The share of a chip's memory that weights can have. The rest is for keys, values and
/// activations.
pub const WEIGHT_SHARE: f64 = 0.9;

pub struct Chip {
    pub name: &'static str,
    /// The peak, in bytes per second.
    pub bandwidth: f64,
    pub memory: f64,
    pub is_on_chip: bool,
    /// Who says so, and where.
    pub source: (&'static str, &'static str),
}

pub const CHIPS: [Chip; 5] = [
    Chip {
        name: "Apple M4 Max",
        bandwidth: 546e9,
        memory: 128e9,
        is_on_chip: false,
        source: (
            "Apple",
            "https://www.apple.com/newsroom/2024/10/apple-introduces-m4-pro-and-m4-max/",
        ),
    },
    Chip {
        name: "NVIDIA H100 SXM",
        bandwidth: 3.35e12,
        memory: 80e9,
        is_on_chip: false,
        source: ("NVIDIA", "https://www.nvidia.com/en-us/data-center/h100/"),
    },
    Chip {
        name: "NVIDIA H200",
        bandwidth: 4.8e12,
        memory: 141e9,
        is_on_chip: false,
        source: ("NVIDIA", "https://www.nvidia.com/en-us/data-center/h200/"),
    },
    Chip {
        name: "GroqCard",
        bandwidth: 80e12,
        memory: 230e6,
        is_on_chip: true,
        source: ("Groq", "https://groq.com/groqcard-accelerator/"),
    },
    Chip {
        name: "Cerebras WSE-3",
        bandwidth: 21e15,
        memory: 44e9,
        is_on_chip: true,
        source: (
            "Cerebras",
            "https://www.cerebras.ai/blog/introducing-cerebras-inference-ai-at-instant-speed",
        ),
    },
];

/// All parameters and the active ones, in billions, from each model's paper.
pub const MODELS: [(&str, [f64; 2]); 4] = [
    ("Llama 3 8B, arXiv 2407.21783", [8.0, 8.0]),
    ("Llama 3 70B, arXiv 2407.21783", [70.0, 70.0]),
    ("Mixtral 8x7B, arXiv 2401.04088", [47.0, 13.0]),
    ("DeepSeek-V3, arXiv 2412.19437", [671.0, 37.0]),
];

impl Chip {
    /// The bytes that it has for weights.
    pub fn room(&self) -> f64 {
        (self.memory * WEIGHT_SHARE).round()
    }

    /// How many of it hold these bytes of weights.
    pub fn needed_for(&self, bytes: f64) -> f64 {
        (bytes.round() / self.room()).ceil()
    }
}
