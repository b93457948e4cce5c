"""Writes a GPT-2 or Llama checkpoint as the three ONNX files that Transformers.js loads.

    python export_onnx.py MODEL_FOLDER OUT_FOLDER

The graph is as kind to the peer as ONNX Runtime allows: fused attention, norms and activations, one matrix for
queries, keys and values, and logits for the last position only. ONNX Runtime's own tools do the quantizing.
"""

import json
import logging
import shutil
import sys
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from safetensors.numpy import load_file

FUSED = "com.microsoft"


class Graph:
    """The nodes so far. A value is known by its name."""

    # Whether a head's values turn in neighbouring pairs.
    interleaved = False

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs = [self.indices(name) for name in ("input_ids", "attention_mask")]
        self.outputs: list[onnx.ValueInfoProto] = []
        seen = self.add("ReduceSum", "attention_mask", np.array([1]), keepdims=0)
        self.last = self.add("Cast", self.add("Sub", seen, np.array(1)), to=TensorProto.INT32)
        self.seen = self.add("Cast", self.add("ReduceMax", seen, keepdims=0), to=TensorProto.INT32)

    @staticmethod
    def indices(name: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.INT64, ["batch_size", f"{name}_length"])

    def named(self, value: str | np.ndarray) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, kind: str, *inputs: str | np.ndarray, **options: Any) -> str:
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [self.named(one) for one in inputs], [name], name, **options))
        return name

    def vector(self, name: str, part: str) -> np.ndarray:
        return self.weights[f"{name}.{part}"]

    def rows(self, name: str, indices: str) -> str:
        return self.add("Gather", self.weights[f"{name}.weight"], indices)

    def product(self, x: str, *names: str, is_transposed: bool = False) -> str:
        matrix = np.concatenate([self.weights[f"{name}.weight"] for name in names])
        return self.add("MatMul", x, matrix if is_transposed else matrix.T)

    def attend(self, layer: int, qkv: str, heads: int, kv_heads: int, head_width: int, rotations: list[str]) -> str:
        past, present = ([f"{kind}.{layer}.{part}" for part in ("key", "value")] for kind in ("past_key_values", "present"))
        for names, values, length in ((past, self.inputs, "past"), (present, self.outputs, "total")):
            shape = ["batch_size", kv_heads, length, head_width]
            values.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names)
        sizes = {"num_heads": heads, "kv_num_heads": kv_heads, "do_rotary": int(bool(rotations)), "rotary_interleaved": int(self.interleaved)}
        mixed = self.add("GroupQueryAttention", qkv, "", "", *past, self.last, self.seen, *rotations, domain=FUSED, **sizes)
        self.nodes[-1].output.extend(present)
        return mixed

    def finish(self, states: str, table: str, vocabulary: int) -> onnx.ModelProto:
        newest = self.add("Slice", states, np.array([-1]), np.array([1 << 30]), np.array([1]))
        self.product(newest, table)
        self.nodes[-1].output[0] = "logits"
        logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch_size", 1, vocabulary])
        graph = helper.make_graph(self.nodes, "decoder", self.inputs, [logits, *self.outputs], self.constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid(FUSED, 1)])


def gpt2(config: dict[str, Any], graph: Graph) -> onnx.ModelProto:
    heads = config["n_head"], config["n_head"], config["n_embd"] // config["n_head"]
    graph.inputs.append(Graph.indices("position_ids"))

    def norm(x: str, name: str) -> str:
        return graph.add("LayerNormalization", x, graph.vector(name, "weight"), graph.vector(name, "bias"), epsilon=config["layer_norm_epsilon"])

    def linear(x: str, name: str) -> str:
        return graph.add("Add", graph.product(x, name, is_transposed=True), graph.vector(name, "bias"))

    x = graph.add("Add", graph.rows("wte", "input_ids"), graph.rows("wpe", "position_ids"))
    for layer in range(config["n_layer"]):
        mixed = graph.attend(layer, linear(norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn"), *heads, [])
        x = graph.add("Add", x, linear(mixed, f"h.{layer}.attn.c_proj"))
        inner = graph.add("FastGelu", linear(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc"), domain=FUSED)
        x = graph.add("Add", x, linear(inner, f"h.{layer}.mlp.c_proj"))
    return graph.finish(norm(x, "ln_f"), "wte", config["vocab_size"])


def llama(config: dict[str, Any], graph: Graph) -> onnx.ModelProto:
    head_width = config["hidden_size"] // config["num_attention_heads"]
    heads = config["num_attention_heads"], config["num_key_value_heads"], head_width
    angles = np.outer(np.arange(config["max_position_embeddings"]), config["rope_theta"] ** (-np.arange(0, head_width, 2) / head_width))
    rotations = [graph.named(turn(angles).astype(np.float32)) for turn in (np.cos, np.sin)]

    def norm(x: str, name: str) -> str:
        return graph.add("SimplifiedLayerNormalization", x, graph.vector(name, "weight"), epsilon=config["rms_norm_eps"])

    def linear(x: str, *names: str) -> str:
        return graph.product(x, *(f"{name}_proj" for name in names))

    x = graph.rows("embed_tokens", "input_ids")
    for layer in range(config["num_hidden_layers"]):
        at = f"layers.{layer}"
        qkv = linear(norm(x, f"{at}.input_layernorm"), *(f"{at}.self_attn.{part}" for part in "qkv"))
        x = graph.add("Add", x, linear(graph.attend(layer, qkv, *heads, rotations), f"{at}.self_attn.o"))
        normed = norm(x, f"{at}.post_attention_layernorm")
        gates = graph.add("QuickGelu", linear(normed, f"{at}.mlp.gate"), domain=FUSED, alpha=1.0)
        x = graph.add("Add", x, linear(graph.add("Mul", gates, linear(normed, f"{at}.mlp.up")), f"{at}.mlp.down"))
    return graph.finish(norm(x, "norm"), "embed_tokens", config["vocab_size"])


FAMILIES = {"gpt2": gpt2, "llama": llama}


def share_table(model: onnx.ModelProto) -> None:
    """Stores the tied table once. The quantizers need the projection as a constant of its own, so this comes after them."""
    graph = model.graph
    table = next(node.input[0] for node in graph.node if node.op_type == "Gather" and node.input[1] == "input_ids")
    graph.node.insert(0, helper.make_node("Transpose", [table], [graph.initializer.pop().name]))


def export(source: Path, out: Path) -> None:
    config = json.loads((source / "config.json").read_text())
    stored = load_file(source / "model.safetensors")
    weights = {name.removeprefix("transformer.").removeprefix("model."): values.astype(np.float32) for name, values in stored.items()}
    model = FAMILIES[config["model_type"]](config, Graph(weights))

    files = out / "onnx"
    files.mkdir(parents=True, exist_ok=True)
    for name in ("config.json", "tokenizer.json"):
        shutil.copyfile(source / name, out / name)
    (out / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "GPT2Tokenizer"}))

    whole = files / "model.onnx"
    onnx.save(model, whole)
    options = {"DefaultTensorType": TensorProto.FLOAT}
    quantize_dynamic(whole, files / "model_quantized.onnx", ["MatMul", "Gather"], per_channel=True, weight_type=QuantType.QInt8, extra_options=options)
    four_bit = MatMulNBitsQuantizer(onnx.load(whole), block_size=32, is_symmetric=True, accuracy_level=4)
    four_bit.process()
    onnx.save(four_bit.model.model, files / "model_q4.onnx")
    share_table(model)
    onnx.save(model, whole)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    export(Path(sys.argv[1]), Path(sys.argv[2]))
