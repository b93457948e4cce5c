"""Writes seeded weights in the shape of Qwen3.5-0.8B into a folder. It needs PyTorch and transformers."""

import json
import sys
from pathlib import Path

import torch
import transformers as tf

TINY = Path(__file__).parents[2] / "tests/fixtures/tiny-qwen3_5"
VOCABULARY = 248_320
SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 1024,
    "intermediate_size": 3584,
    "num_hidden_layers": 24,
    "layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 6,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 256,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 16,
    "max_position_embeddings": 32_768,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_interleaved": True,
        "mrope_section": [11, 11, 10],
    },
}


def write_weights(out: Path) -> None:
    config = json.loads((TINY / "config.json").read_text())
    config["text_config"] |= SHAPE
    config["vision_config"]["out_hidden_size"] = SHAPE["hidden_size"]
    torch.manual_seed(0)
    tf.Qwen3_5ForConditionalGeneration(tf.Qwen3_5Config(**config)).to(torch.bfloat16).save_pretrained(out)


def write_tokenizer(out: Path) -> None:
    """That of the tiny model, with a made-up word for each further row."""
    tokenizer = json.loads((TINY / "tokenizer.json").read_text())
    words = tokenizer["model"]["vocab"]
    words |= {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    words |= {f"\u0120w{row}": row for row in range(len(words), VOCABULARY)}
    (out / "tokenizer.json").write_text(json.dumps(tokenizer))


if __name__ == "__main__":
    write_weights(Path(sys.argv[1]))
    write_tokenizer(Path(sys.argv[1]))
