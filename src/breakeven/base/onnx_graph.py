"""`Graph`, which builds an ONNX model from expressions that read like NumPy's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from breakeven.base.export import Destination
from breakeven.utils.arrays import FLOAT64, DType, HostArray
from breakeven.utils.atomic_file import atomic_write

TEXT = np.dtype(object)
_ML = "ai.onnx.ml"
_OPSETS, _IR_VERSION = {"": 21, _ML: 5}, 10
_MAX_BYTES = 2**31 - 1  # of one protocol buffer


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. The other operand of an operator may be a number or an array."""

    graph: "Graph"
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        """Apply one of ONNX's operators, with this tensor as its first input."""
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __rsub__(self, other: float) -> "Value":
        return self.graph.op("Sub", other, self)

    def __neg__(self) -> "Value":
        return self.op("Neg")

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.op("Div", other)

    def __floordiv__(self, other: Any) -> "Value":
        return (self / other).op("Floor")

    def __mod__(self, other: Any) -> "Value":
        return self - self // other * other

    def __matmul__(self, other: Any) -> "Value":
        return self.op("MatMul", other)

    def __gt__(self, other: Any) -> "Value":
        return self.op("Greater", other)

    def astype(self, dtype: Any) -> "Value":
        return self.op("Cast", to=self.graph.element_type(dtype))

    def take(self, indices: Any, axis: int = 1) -> "Value":
        return self.op("Gather", np.asarray(indices, np.int64), axis=axis)

    def expand_dims(self, axis: int) -> "Value":
        return self.op("Unsqueeze", np.array([axis]))

    def sum(self, axis: int, keepdims: bool = False) -> "Value":
        return self.op("ReduceSum", np.array([axis]), keepdims=int(keepdims))

    def argmax(self) -> "Value":
        """The position of each row's first largest value."""
        return self.op("ArgMax", axis=1, keepdims=0)

    def sigmoid(self) -> "Value":
        return ((-self).op("Exp") + 1).op("Reciprocal")

    def where_nan(self, replacement: Any, otherwise: "Value | None" = None) -> "Value":
        """Give the replacement where this tensor is NaN, and elsewhere itself or `otherwise`."""
        return self.op("IsNaN").op("Where", replacement, otherwise or self)

    def find(self, keys: HostArray, default: float) -> "Value":
        """Each value's index among the keys, which are text or floats, as a float."""
        if not len(keys):  # The operator needs a key.
            return self.graph.op("Expand", default, self.op("Shape"))
        tables = {"keys": keys, "values": np.arange(len(keys), dtype=FLOAT64)}
        tables["default"] = np.array([default], FLOAT64)
        return self.op("LabelEncoder", domain=_ML, **{f"{n}_tensor": t for n, t in tables.items()})

    def index_into(self, table: HostArray) -> "Value":
        """Use these integers as row numbers of the table, which may hold labels."""
        table = table if table.dtype.kind in "biuf" else table.astype(str).astype(TEXT)
        return self.graph.op("Gather", table, self, axis=0)


class Graph:
    """A model under construction. Its numbers are float64, and its first axis is the rows."""

    def __init__(self) -> None:
        self._onnx = _import_onnx()
        self._inputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._n_bytes = 0

    def input(self, name: str, *shape: int, dtype: DType = FLOAT64) -> Value:
        self._require_unused(name)
        kind = self.element_type(dtype)
        self._inputs.append(self._onnx.helper.make_tensor_value_info(name, kind, ["rows", *shape]))
        return Value(self, name)

    def matrix_input(self, n_columns: int, names: Any, text: dict[int, HostArray]) -> Value:
        """Add the inputs of a matrix. `text` has the labels of columns that are read as indices."""
        if names is None and not text:
            return self.input("X", n_columns)
        columns = [
            self.input(name, dtype=TEXT).find(text[i], np.nan) if i in text else self.input(name)
            for i, name in enumerate(map(str, range(n_columns) if names is None else names))
        ]
        return self.column_stack(columns)

    def op(self, kind: str, *inputs: Any, n_outputs: int = 1, **attributes: Any) -> Value:
        """Add a node, and return its first output. Other inputs than values become constants."""
        names = [(own if isinstance(own, Value) else self._constant(own)).name for own in inputs]
        outputs = [f"/{kind}/{len(self._nodes)}/{index}" for index in range(n_outputs)]
        fields = {
            name: self._tensor(own) if isinstance(own, np.ndarray) else own
            for name, own in attributes.items()
        }
        self._nodes.append(self._onnx.helper.make_node(kind, names, outputs, **fields))
        return Value(self, outputs[0])

    def tree_ensemble(self, X: Value, **attributes: Any) -> Value:
        return self.op("TreeEnsemble", X, domain=_ML, **attributes)

    def hstack(self, parts: Sequence[Value]) -> Value:
        return self.op("Concat", *parts, axis=1)

    def column_stack(self, columns: Sequence[Value]) -> Value:
        return self.hstack([column.expand_dims(1) for column in columns])

    def element_type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def require_room(self, n_bytes: int) -> None:
        """Refuse a model that would be too large, before its arrays are made."""
        if self._n_bytes + n_bytes > _MAX_BYTES:
            raise ValueError("As ONNX, this model would be over that format's limit of 2 GB.")

    def finish(self, outputs: dict[str, Value], path: Destination) -> Any:
        """Write the model with these named outputs. Without a path, return it."""
        helper = self._onnx.helper
        for name, value in outputs.items():
            self._require_unused(name)
            self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        described = list(map(helper.make_empty_tensor_value_info, outputs))
        model = helper.make_model(
            helper.make_graph(self._nodes, "model", self._inputs, described, self._constants),
            opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="breakeven",
        )
        model = self._onnx.shape_inference.infer_shapes(model, strict_mode=True)
        del model.graph.value_info[:]  # Only the outputs' types and shapes are needed.
        if path is None:
            return model
        with atomic_write(Path(path)) as draft:
            draft.write_bytes(model.SerializeToString())
        return None

    def _require_unused(self, name: str) -> None:
        if not name or any(name == other.name for other in self._inputs):
            raise ValueError(f"An ONNX model of this kind cannot have a column named {name!r}.")

    def _constant(self, value: Any) -> Value:
        """An array keeps its type, and a number becomes float64."""
        array = value if isinstance(value, np.ndarray) else np.array(value, FLOAT64)
        self._constants.append(self._tensor(array, name := f"/constant/{len(self._constants)}"))
        return Value(self, name)

    def _tensor(self, array: HostArray, name: str | None = None) -> Any:
        self.require_room(array.nbytes)
        self._n_bytes += array.nbytes
        return self._onnx.numpy_helper.from_array(array, name)


def _import_onnx() -> ModuleType:
    try:
        import onnx
    except ModuleNotFoundError as error:
        message = "This needs ONNX. Install breakeven's `onnx` extra."
        raise ModuleNotFoundError(message, name="onnx") from error
    return onnx
