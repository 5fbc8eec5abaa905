"""Prints the Python client's typed op wrappers: those of `tensord`, or of one of its submodules.

Reads `tensord --list-ops` on standard input.
"""

import argparse
import ast
import json
import re
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

# The families that have a module of their own, and its docstring.
SUBMODULES = {
    "nn": "The ops of `tensord.nn`.",
    "logic": "The ops of `tensord.logic`.",
    "grid": "The ops of `tensord.grid` that work item by item.",
    "linalg": "The ops of `tensord.linalg`.",
    "fft": "Discrete Fourier transforms: the Array API's `fft` extension.",
}

# Python gives these, and the families "mem" and "random", as views or in another form than the
# registry's.
HAND_WRITTEN = {
    # In _creation.py.
    *("arange", "eye", "full", "linspace"),
    # In _functions.py.
    *("argsort", "astype", "clip", "concat", "diff", "put", "round", "sort", "stack", "std"),
    *("take", "to_device", "var", "where"),
    # In _view_functions.py.
    *("broadcast_arrays", "broadcast_to", "expand_dims", "flip", "imag", "matrix_transpose"),
    *("moveaxis", "permute_dims", "real", "reshape", "squeeze", "transpose", "unstack"),
    # In _custom.py.
    "custom_kernel",
    # In _gradients.py.
    "stop_gradient",
    # In nn/_functions.py.
    *("batch_norm", "dropout", "layer_norm", "rms_norm"),
    # In logic/_functions.py.
    "gate_layer",
    # In linalg.py.
    *("diagonal", "matrix_norm", "tensordot"),
}

# The Array API passes these ops' required attribute by position alone.
POSITIONAL_ONLY = {"fftfreq", "matrix_power", "rfftfreq", "tile"}

# Optional parameters that may also come by position, at the same one as in NumPy or PyTorch.
ALSO_POSITIONAL = {
    "axes": "fftshift ifftshift",
    "axis": "all any argmax argmin count_nonzero log_softmax max mean min repeat roll softmax "
    "take_along_axis",
    "axis dtype": "prod sum",
    "bias": "linear lstm",
    "bias stride padding dilation groups": "conv2d",
    "d": "fftfreq rfftfreq",
    "dtype": "empty empty_like full_like ones ones_like zeros zeros_like",
    "full_matrices": "svd",
    "k": "tril triu",
    "mask": "attention",
    "mode": "qr",
    "n axis norm": "fft hfft ifft ihfft irfft rfft",
    "padding_index": "embedding",
    "s axes norm": "fftn ifftn irfftn rfftn",
    "side sorter": "searchsorted",
    "stride padding": "avg_pool2d max_pool2d",
}

# NumPy's names for these ops over the last two axes.
PLANAR = {"fftn": "fft2", "ifftn": "ifft2", "irfftn": "irfft2", "rfftn": "rfft2"}

# The Array API's named tuples: each one's class, and its fields.
NAMED_RESULTS = {
    "eig": ("EigResult", "eigenvalues", "eigenvectors"),
    "eigh": ("EighResult", "eigenvalues", "eigenvectors"),
    "qr": ("QRResult", "Q", "R"),
    "slogdet": ("SlogdetResult", "sign", "logabsdet"),
    "svd": ("SVDResult", "U", "S", "Vh"),
    "unique_all": ("UniqueAllResult", "values", "indices", "inverse_indices", "counts"),
    "unique_counts": ("UniqueCountsResult", "values", "counts"),
    "unique_inverse": ("UniqueInverseResult", "values", "inverse_indices"),
}

ANNOTATIONS = {
    "ATTRIBUTE_KIND_BOOL": "bool",
    "ATTRIBUTE_KIND_INT": "int",
    "ATTRIBUTE_KIND_FLOAT": "float",
    "ATTRIBUTE_KIND_SCALAR": "Scalar",
    "ATTRIBUTE_KIND_INTS": "int | Sequence[int]",
    "ATTRIBUTE_KIND_DTYPE": "DTypeLike",
}
ITEM_KINDS = ("int", "vec", "grid", "cells", "obj", "objs")
IMPORTS = [
    {"collections.abc": ["Sequence"], "typing": ["Literal", "NamedTuple"]},
    {
        "._array": ["Array", "ArrayLike", "apply", "record"],
        "._dtypes": ["DTypeLike", "Scalar"],
        "._seeds": ["seed_or_next"],
        "._session": ["Session"],
    },
]


def attribute_parameter(attribute: Json) -> str:
    choices = attribute.get("choices")
    annotation = f"Literal{choices}" if choices else ANNOTATIONS[attribute["kind"]]
    parameter = f"{attribute['name']}: {annotation}"
    if attribute.get("required"):
        return parameter
    match attribute.get("default_value"):
        case {"bool_value": flag}:
            return f"{parameter} = {flag}"
        case {"int_value": number}:
            return f"{parameter} = {int(number)}"
        case {"float_value": number}:
            return f"{parameter} = {float(number)}"
        case {"choice": choice}:
            return f"{parameter} = {choice!r}"
        case {"ints": {"values": numbers}}:
            return f"{parameter} = {tuple(map(int, numbers))}"
    return f"{parameter} | None = None"


def placement(op: Json) -> dict[str, str]:
    """The parameters that say where the result goes, with their types."""
    if not op.get("operands"):
        return {"device": "str", "session": "Session"}
    return {"device": "str"} if op["name"].endswith("_like") else {}


def parameters(op: Json) -> list[str]:
    """As in the Array API: operands by position alone, and most that is optional by keyword."""
    attributes = op.get("attributes", [])
    required = [attribute_parameter(one) for one in attributes if one.get("required")]
    keywords = {
        one["name"]: attribute_parameter(one) for one in attributes if not one.get("required")
    }
    positional, starred = [], []
    for operand in op.get("operands", []):
        annotation = "int" if operand["kind"] == "OPERAND_KIND_POSITION" else "ArrayLike"
        parameter = f"{operand['name']}: {annotation}"
        if operand.get("variadic"):
            starred.append(f"*{parameter}")
        elif operand.get("optional"):
            keywords[operand["name"]] = f"{parameter} | None = None"
        else:
            positional.append(parameter)
    keywords |= {name: f"{name}: {type} | None = None" for name, type in placement(op).items()}
    leading = next((key for key, ops in ALSO_POSITIONAL.items() if op["name"] in ops.split()), "")
    either = [keywords.pop(name) for name in leading.split()]

    if op["name"] in POSITIONAL_ONLY:
        positional.append(required.pop())
    if positional:
        positional.append("/")
    if starred:
        return [*positional, *starred, *required, *keywords.values()]
    return [*positional, *required, *either, *(["*", *keywords.values()] if keywords else [])]


def planar(op: Json) -> Json:
    last_two = {"default_value": {"ints": {"values": [-2, -1]}}}
    return op | {
        "function": PLANAR[op["name"]],
        "doc": f"{op['name']}, by default over the last two axes.",
        "attributes": [
            one | last_two if one["name"] == "axes" else one for one in op["attributes"]
        ],
    }


def wrapper(op: Json) -> Iterator[str]:
    name, operands = op["name"], op.get("operands", [])
    body = textwrap.wrap(f'"""{op["doc"]}"""', 96)
    names = [("*" if one.get("variadic") else "") + one["name"] for one in operands]
    arguments = [repr(name), f"({', '.join(names)}{',' if len(names) == 1 else ''})"]
    values = {one["name"]: one["name"] for one in op.get("attributes", [])}
    if "seed" in values:
        values["seed"] = "seed_or_next(seed)"
    if attributes := [f"{attribute!r}: {value}" for attribute, value in values.items()]:
        arguments.append(f"{{{', '.join(attributes)}}}")
    arguments += [f"{parameter}={parameter}" for parameter in placement(op)]
    call = ", ".join(arguments)

    count = op.get("result_count", 0)
    if count == 1:
        returns = "Array"
        body.append(f"return apply({call})")
    elif count == 0:
        returns = "tuple[Array, ...]"
        body.append(f"return tuple(map(Array, record({call})))")
    elif name in NAMED_RESULTS:
        returns, *fields = NAMED_RESULTS[name]
        yield f"class {returns}(NamedTuple):"
        yield from (f"    {field}: Array" for field in fields)
        body.append(f"return {returns}._make(map(Array, record({call})))")
    else:
        returns = f"tuple[{', '.join(['Array'] * count)}]"
        results = ", ".join(f"Array(results[{i}])" for i in range(count))
        body += f"results = record({call})", f"return {results}"
    yield f"def {op['function']}({', '.join(parameters(op))}) -> {returns}:"
    yield from (f"    {line}" for line in body)


def module(doc: str, ops: list[Json], parents: str) -> Iterator[str]:
    wrappers = "\n".join(line for op in ops for line in wrapper(op))
    used = {node.id for node in ast.walk(ast.parse(wrappers)) if isinstance(node, ast.Name)}
    yield from preamble(doc)
    for group in IMPORTS:
        lines = [
            f"from {re.sub('^[.]', parents, source)} import {', '.join(needed)}"
            for source, names in group.items()
            if (needed := [name for name in names if name in used])
        ]
        yield from (*lines, "") if lines else ()
    yield exports(ops)
    yield wrappers


def item_parameter(operand: Json) -> str:
    takes = operand["takes"]
    if takes in (["int"], ["color"], ["mode"]):
        annotation = "IntLike"
    elif takes == ["vec"]:
        annotation = "VecLike"
    else:
        annotation = "BatchLike" if takes[0] in ITEM_KINDS else "str | Batch"
    return f"{operand['name']}: {annotation}"


def item_wrapper(op: Json) -> Iterator[str]:
    name, operands = op["function"], op["operands"]
    options = [one["name"] for one in op.get("attributes", [])]
    parameters = [*map(item_parameter, operands), "/"]
    parameters += ["*", *map(attribute_parameter, op["attributes"])] if options else []
    arguments = [f"_{name.upper()}", *(one["name"] for one in operands)]
    arguments += [f"{option}={option}" for option in options]
    yield f"def {name}({', '.join(parameters)}) -> Batch:"
    yield from (f"    {line}" for line in textwrap.wrap(f'"""{op["doc"]}"""', 96))
    yield f"    return apply({', '.join(arguments)})"


def item_signature(op: Json) -> str:
    name, gives = op["function"], "|".join(op["gives"])
    takes = ", ".join(f"{one['name']}={'|'.join(one['takes'])!r}" for one in op["operands"])
    return f"_{name.upper()} := Signature({name!r}, {op['step_code']}, {gives!r}, {takes})"


def grid_module(doc: str, family: list[Json]) -> Iterator[str]:
    """The family's other ops change the number of items, and are written by hand."""
    ops = [
        op | {"function": op["name"].removeprefix("grid_")} for op in family if "step_code" in op
    ]
    yield from preamble(doc)
    yield "from ._batch import Batch, BatchLike, IntLike, VecLike"
    yield "from ._recording import apply"
    yield "from ._signatures import Signature\n"
    yield exports(ops)
    yield f"\nSIGNATURES = [{', '.join(map(item_signature, ops))}]"
    yield from (line for op in ops for line in item_wrapper(op))


def preamble(doc: str) -> Iterator[str]:
    yield "# Generated by tools/generate_python_ops.py; do not edit."
    yield f'"""{doc}"""\n'
    yield "from __future__ import annotations\n"


def exports(ops: list[Json]) -> str:
    return f"__all__ = {sorted((op['function'] for op in ops), key=natural_order)}"


def natural_order(name: str) -> list[str]:
    """Ruff's, in which log2 comes before log10."""
    return [part.zfill(9) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def runs_program(op: Json) -> bool:
    return any(one["kind"] == "ATTRIBUTE_KIND_PROGRAM" for one in op.get("attributes", []))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in SUBMODULES:
        parser.add_argument(f"--{name}", dest="family", action="store_const", const=name)
    family = parser.parse_args().family
    ops = [
        op | {"function": op["name"]}
        for op in json.load(sys.stdin)["ops"]
        if op["name"] not in HAND_WRITTEN
        and not runs_program(op)
        and (
            op["family"] == family if family else op["family"] not in (*SUBMODULES, "mem", "random")
        )
    ]
    ops += [planar(op) for op in ops if op["name"] in PLANAR]
    doc = SUBMODULES.get(family, "The ops of the registry.")
    parents = ".." if family in ("nn", "logic") else "."
    print(*grid_module(doc, ops) if family == "grid" else module(doc, ops, parents), sep="\n")


if __name__ == "__main__":
    main()
