"""Writes the ONNX graph of a seeded model, without its weights. `bench/gpu/seeded-onnx.js` makes those on the spot.

    python seeded_onnx.py OUT_FILE < {"config": …, "matrices": […], "scale": …, "block": …}

The matrices stay in 8-bit blocks, in the operators that ONNX Runtime has WebGPU kernels for.
"""

import json
import sys
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from export_onnx import FAMILIES, FUSED, Graph


class SeededGraph(Graph):
    # As GGUF orders the rows of queries and keys.
    interleaved = True

    def __init__(self, plan: dict[str, Any]) -> None:
        super().__init__({})
        self.block, self.scale, offset = plan["block"], plan["scale"], 0
        self.places: dict[str, tuple[int, int, int]] = {}
        for matrix in plan["matrices"]:
            self.places[matrix["checkpointName"]] = (offset, matrix["rows"], matrix["columns"])
            offset += matrix["rows"] * matrix["columns"]
        self.width = plan["matrices"][0]["columns"]

    def vector(self, name: str, part: str) -> np.ndarray:
        return np.full(self.places[name][1] if name in self.places else self.width, part == "weight", np.float32)

    def stored(self, name: str, shape: list[int]) -> str:
        tensor = TensorProto(name=f"{name}{len(self.constants)}", data_type=TensorProto.UINT8, dims=shape, data_location=TensorProto.EXTERNAL)
        for key, value in {"location": "model_quantized.onnx_data", "offset": self.places[name][0], "length": np.prod(shape)}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.constants.append(tensor)
        return tensor.name

    def scales(self, rows: int, columns: int) -> str:
        value = numpy_helper.from_array(np.array([self.scale], np.float32))
        return self.add("ConstantOfShape", np.array([rows, columns // self.block]), value=value)

    def rows(self, name: str, indices: str) -> str:
        _, rows, columns = self.places[name]
        table = self.stored(name, [rows, columns])
        return self.add("GatherBlockQuantized", table, indices, self.scales(rows, columns), domain=FUSED, bits=8, block_size=self.block)

    def product(self, x: str, *names: str, is_transposed: bool = False) -> str:
        rows, columns = sum(self.places[name][1] for name in names), self.places[names[0]][2]
        codes = self.stored(names[0], [rows, columns // self.block, self.block])
        sizes = {"K": columns, "N": rows, "bits": 8, "block_size": self.block, "accuracy_level": 4}
        return self.add("MatMulNBits", x, codes, self.scales(rows, columns), domain=FUSED, **sizes)


if __name__ == "__main__":
    given = json.load(sys.stdin)
    onnx.save(FAMILIES[given["config"]["model_type"]](given["config"], SeededGraph(given)), sys.argv[1])
