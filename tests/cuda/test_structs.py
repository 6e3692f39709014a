"""A kernel sees the same layout as Python, for each form of shared definition."""

import struct
import sys
from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np
import pytest

from breakeven.cuda.program import Program
from breakeven.cuda.structs import Record, declarations, struct_argument
from breakeven.utils.arrays import Array

WIDTH, THIRD = 3, np.float32(1 / 3)


class Side(IntEnum):
    LEFT = 4
    RIGHT = 7


class Sums(Record):
    total: np.int64


class Node(Sums, align=16):
    is_leaf: np.bool_
    value: np.float64
    children: Annotated[np.int32, WIDTH]


class Arguments(NamedTuple):
    count: int
    rate: float
    nodes: Annotated[Array, "Node*"]


def test_a_kernel_writes_the_fields_that_python_reads(card, tmp_path):
    kernel = """
        extern "C" __global__ void fill(Arguments arguments) {
          Node& node = arguments.nodes[threadIdx.x];
          node.total = arguments.count + threadIdx.x;
          node.is_leaf = threadIdx.x;
          node.value = arguments.rate * THIRD;
          node.children[WIDTH - 1] = threadIdx.x ? RIGHT : LEFT;
        }"""
    (tmp_path / "fill.cu").write_text(declarations(sys.modules[__name__]) + kernel)
    space = card.xp.zeros(2 * Node.dtype.itemsize, np.uint8)
    launch = card.load(Program(tmp_path / "fill.cu", ()), "fill")
    launch((1,), (2,), (struct_argument(Arguments(5, 2, space)),))
    nodes = space.get().view(Node.dtype)
    assert Node.dtype.itemsize == 48
    assert (nodes["total"].tolist(), nodes["is_leaf"].tolist()) == ([5, 6], [False, True])
    assert nodes["value"].tolist() == [2 * float(THIRD)] * 2
    assert nodes["children"].tolist() == [[0, 0, Side.LEFT], [0, 0, Side.RIGHT]]


def test_an_argument_is_packed_by_its_declared_types():
    assert struct_argument(Arguments(2, 1, 0), [3]).tobytes() == struct.pack("qdqq", 2, 1.0, 0, 3)
    with pytest.raises(struct.error):
        struct_argument(Arguments(2.5, 1.0, 0))
