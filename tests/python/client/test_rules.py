"""The result types and errors that the client works out are those that the daemon's Infer gives."""

import random

import pytest

import tensord
from tensord import _protocol as pb
from tensord import _wire
from tensord._dtypes import BY_CODE, UNKNOWN, TensorType, tensor_type

CASES_PER_OP = 80
DTYPES = list(BY_CODE.values())
LITERALS = [False, True, 0, 1, 3, 200, 2**40, 2**63, 0.5, 1j]
# Whether these suit an op depends on their values, which the rules leave to the daemon.
FIXED_ATTRIBUTES = {"seed": 1, "low": 0, "high": 1, "mean": 0, "std": 1, "correction": 1}
FIXED_ATTRIBUTES |= dict.fromkeys(["beta1", "beta2", "label_smoothing", "p"], 0.5)
FIXED_ATTRIBUTES["padding_index"] = None


class Cases:
    """Operands and attributes that are mostly valid, since they derive from one shape."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.shape = tuple(rng.choice([0, 1, 2, 2, 3, 3, 3]) for _ in range(rng.randint(0, 4)))

    def rarely(self):
        return self.rng.random() < 0.08

    def related_shape(self):
        rng, shape = self.rng, list(self.shape)
        if rng.random() < 0.3:
            shape = [rng.choice([1, side]) for side in shape[rng.randint(0, len(shape)) :]]
        if rng.random() < 0.2:
            shape[-2:] = shape[-2:][::-1]
        if self.rarely():
            shape.insert(rng.randint(0, len(shape)), rng.randint(0, 4))
        return tuple(shape)

    def axis(self):
        rank = len(self.shape)
        return (
            self.rng.randint(-5, 5)
            if self.rarely() or not rank
            else self.rng.randrange(-rank, rank)
        )

    def operands(self, specs):
        rng, operands = self.rng, []
        usual = rng.choice(["biufc", "biufc", "biufc", "iu", "f"])
        for spec in specs:
            kinds = {pb.OPERAND_KIND_MASK: "b", pb.OPERAND_KIND_INDEX: "iu"}.get(spec.kind, usual)
            dtypes = [dtype for dtype in DTYPES if dtype.kind in kinds or self.rarely()]
            if spec.kind == pb.OPERAND_KIND_POSITION:
                count = len(self.shape) + self.rarely()
                operands += [rng.choice([-1, 2, 0.5]) if self.rarely() else 0 for _ in range(count)]
                continue
            count = rng.randint(0, 3) if spec.variadic else not spec.optional or rng.random() < 0.5
            for _ in range(count):
                shape = self.related_shape() if operands else self.shape
                if spec.kind == pb.OPERAND_KIND_MASK and operands and rng.random() < 0.8:
                    shape = self.shape[: rng.randint(0, len(self.shape))]
                literal = rng.random() < 0.15
                operands.append(
                    rng.choice(LITERALS) if literal else tensor_type(rng.choice(dtypes), shape)
                )
        return operands

    def neural_operands(self, op):
        """Mostly floats, of the shapes that the op's rule asks for."""
        rng, shape, side = self.rng, self.shape, self.rng.randint(0, 3)
        fitting = {
            "linear": [shape, (side, *shape[-1:]), (side,)],
            "embedding": [shape, (side, 2)],
            "cross_entropy": [shape, rng.choice([shape[:1] + shape[2:], shape[:-1]])],
        }.get(op.name, [shape] * len(op.operands))
        operands = []
        for spec, shape in zip(op.operands, fitting, strict=True):
            kinds = "iu" if spec.kind == pb.OPERAND_KIND_INDEX else "f"
            dtype = rng.choice([one for one in DTYPES if one.kind in kinds or self.rarely()])
            if not spec.optional or rng.random() < 0.5:
                operands.append(
                    tensor_type(dtype, self.related_shape() if self.rarely() else shape)
                )
        return operands

    def attention_operands(self):
        rng = self.rng
        queries, keys, depth, width = (rng.randint(0, 3) for _ in range(4))
        ends = [(queries, depth), (keys, depth), (keys, width), (rng.choice([1, queries]), keys)]
        operands = []
        for kinds, end in zip("fff" + rng.choice(["", "b", "f"]), ends, strict=False):
            dtypes = [dtype for dtype in DTYPES if dtype.kind in kinds or self.rarely()]
            shape = self.related_shape() + (() if self.rarely() else end)
            operands.append(tensor_type(rng.choice(dtypes), shape))
        return operands

    def window_call(self, op):
        """Images, and a weight and a bias or a size of window that mostly suit them."""
        rng = self.rng

        def numbers(count, least, most):
            odd = [-1, 0, 2**31]
            return [
                rng.choice(odd) if rng.random() < 0.02 else rng.randint(least, most)
                for _ in range(count)
            ]

        groups, each, filters = numbers(3, 1, 2)
        shapes = [
            [*numbers(rng.randint(0, 1), 0, 2), groups * each, *numbers(2, 1, 9)],
            [groups * filters, each, *numbers(2, 1, 3)],
            [groups * filters],
        ]
        operands = [
            tensor_type(
                rng.choice([one for one in DTYPES if one.kind == "f" or self.rarely()]),
                self.related_shape() if self.rarely() else tuple(abs(n) % 99 for n in shape),
            )
            for spec, shape in zip(op.operands, shapes, strict=False)
            if not spec.optional or rng.random() < 0.5
        ]
        given = {
            spec.name: numbers(rng.choice([0, 3] + [1, 2] * 30), int(spec.name != "padding"), 2)
            for spec in op.attributes
            if spec.required or rng.random() < 0.6
        }
        return operands, given | ({"groups": groups} if op.name == "conv2d" else {})

    def gate_call(self, op):
        """A network or a circuit, and grids for it. Any number may be off."""
        rng = self.rng

        def near(*numbers):
            return tuple(rng.choice([0, n + 1]) if rng.random() < 0.02 else n for n in numbers)

        def typed(kinds, *shape):
            dtypes = [one for one in DTYPES if one.kind in kinds or rng.random() < 0.01]
            return tensor_type(rng.choice(dtypes), near(*shape[rng.random() < 0.02 :]))

        channels, kernels = rng.randint(1, 3), rng.randint(1, 3)
        perception, hidden = ([rng.randint(1, 4) for _ in range(rng.randint(0, 2))] for _ in "ph")
        update = [] if self.rarely() else [*hidden, channels]
        grids = *self.shape[:1], 2, 3, channels
        given = {
            "update": near(*update),
            "perception": near(*perception),
            "kernels": near(kernels)[0],
        }
        given |= {"steps": rng.choice([-1, 0, 2**63] + [3] * 30), "rate": near(0.5)[0]}
        if op.shape_rule == pb.SHAPE_RULE_GATE_TABLES:
            layers = [(kernels, gates) for gates in perception] + [(gates,) for gates in update]
            pairs = [(typed("f", *sides, 16), typed("iu", sides[-1], 2)) for sides in layers]
            operands = [one for pair in pairs for one in pair][self.rarely() :]
            given = {"perception": near(len(perception))[0]}
        elif op.shape_rule == pb.SHAPE_RULE_GATE_NETWORK:
            gates, wires = kernels * sum(perception) + sum(update), sum(perception + update)
            operands = [typed("f", *grids), typed("f", gates, 4), typed("iu", wires, 2)]
        else:
            operands, last = [typed("biuf", *grids)], 9 * channels - 1
            given["gates"] = near(15, last, 0, 6, 0, last + 1)[self.rarely() :]
            given["outputs"] = near(*[last + 2] * channels)
        return operands, {one.name: given[one.name] for one in op.attributes if one.name in given}

    def byte_operands(self, op):
        """A literal's range is the daemon's to check, so those here fit."""
        rng, operands = self.rng, []
        for spec in op.operands:
            if spec.kind != pb.OPERAND_KIND_INDEX and spec.name != "value":
                dtype = rng.choice(DTYPES) if self.rarely() else tensord.uint8
                operands.append(tensor_type(dtype, rng.choice([(9,), (3, 4)])))
            elif rng.random() < 0.4:
                operands.append(rng.choice([True, 0.5, 1j]) if self.rarely() else 1)
            else:
                dtype = rng.choice([one for one in DTYPES if one.kind in "iu" or self.rarely()])
                operands.append(tensor_type(dtype, self.related_shape()))
        return operands

    def attribute(self, spec):
        rng, name = self.rng, spec.name
        if name in FIXED_ATTRIBUTES:
            return FIXED_ATTRIBUTES[name]
        if name == "axis":
            several = spec.kind == pb.ATTRIBUTE_KIND_INTS and rng.random() < 0.5
            return [self.axis() for _ in range(rng.randint(0, 2))] if several else self.axis()
        if name == "axes":
            axes = rng.sample(range(len(self.shape)), len(self.shape))
            return [self.axis() if self.rarely() else axis for axis in axes[self.rarely() :]]
        if name == "steps":
            return [rng.choice([0, -1, 2]) if self.rarely() else 1 for _ in self.shape]
        if spec.kind == pb.ATTRIBUTE_KIND_INTS:
            odd = [-1, -1, -1, -2, 0, 2**48]
            return [rng.choice(odd) if self.rarely() else side for side in self.related_shape()]
        choices = {
            pb.ATTRIBUTE_KIND_BOOL: [False, True],
            pb.ATTRIBUTE_KIND_INT: [-1, 0, 1, 1, 2, 2, 4],
            pb.ATTRIBUTE_KIND_FLOAT: [1.0, 2.0],
            pb.ATTRIBUTE_KIND_SCALAR: LITERALS,
            pb.ATTRIBUTE_KIND_DTYPE: DTYPES,
            pb.ATTRIBUTE_KIND_CHOICE: list(spec.choices),
        }
        return rng.choice(choices[spec.kind])

    def attributes(self, specs):
        given = {
            spec.name: self.attribute(spec)
            for spec in specs
            if self.rng.random() < (0.98 if spec.required else 0.6)
        }
        # The protocol does not say which of a bad shape and a bad dtype is reported.
        draws = any(spec.name == "seed" for spec in specs)
        if draws and not all(0 <= side < 9 for side in given.get("shape", ())):
            given.pop("dtype", None)
        return given


def outcome(work, *arguments):
    try:
        types = work(*arguments)
    except tensord.Error as error:
        return type(error)
    return types and list(map(str, types))


def ops_with_rules(recorder):
    for op in recorder.connection.registry.ops:
        if op.shape_rule != pb.SHAPE_RULE_UNSPECIFIED:
            yield op, recorder._registry[op.name]


def calls_of(op, rules):
    for seed in range(CASES_PER_OP * (1 if op.family == "elementwise" else 3)):
        cases = Cases(f"{op.name} {seed}")
        if op.shape_rule == pb.SHAPE_RULE_WINDOWS or op.family == "logic":
            operands, attributes = (cases.gate_call if op.family == "logic" else cases.window_call)(
                op
            )
            yield operands, rules.attributes(attributes)
            continue
        attends = op.shape_rule == pb.SHAPE_RULE_ATTENTION and not cases.rarely()
        operands = cases.attention_operands() if attends else cases.operands(op.operands)
        if op.family == "nn" and op.name != "attention" and seed % 2:
            operands = cases.neural_operands(op)
        if op.family == "mem":
            operands = cases.byte_operands(op)
        if cases.rarely() and cases.rarely():
            operands.append(1)
        yield operands, rules.attributes(cases.attributes(op.attributes))


def test_local_rules_equal_infer(session):
    recorder = session._recorder
    differences = []
    for op, rules in ops_with_rules(recorder):
        accepted = refused = 0
        for operands, attributes in calls_of(op, rules):
            ours = outcome(rules.result_types, operands, attributes)
            if ours is None and op.family not in ("logic", "mem"):
                continue
            encoded = b"".join(_wire.attribute(*entry) for entry in attributes.items())
            theirs = outcome(recorder.infer, op.name, operands, encoded)
            # Those of gates and bytes know every good call, and leave most errors to the daemon.
            if ours != theirs and (ours is not None or isinstance(theirs, list)):
                differences.append((op.name, list(map(str, operands)), attributes, ours, theirs))
            accepted += isinstance(ours, list)
            refused += not isinstance(ours, list)
        assert accepted >= 20, f"too few valid cases of {op.name}"
        assert refused or op.shape_rule == pb.SHAPE_RULE_BROADCAST, f"no invalid case of {op.name}"
    assert not differences, "\n".join(map(str, differences[:20]))


def test_hiding_sides_only_hides_sides_of_the_result(session):
    rng, checked = random.Random(0), 0

    def hide(operand):
        if not isinstance(operand, TensorType):
            return operand
        return operand.with_shape(tuple(rng.choice([side, UNKNOWN]) for side in operand.shape))

    for op, rules in ops_with_rules(session._recorder):
        for operands, attributes in (
            calls_of(op, rules) if op.family not in ("elementwise", "logic") else ()
        ):
            if isinstance(outcome(rules.result_types, operands, attributes), list):
                known = rules.result_types(operands, attributes)
                vague = rules.result_types(list(map(hide, operands)), attributes)
                for whole, part in zip(known, vague, strict=True):
                    sides = zip(whole.shape, part.shape, strict=True)
                    assert part.dtype is whole.dtype
                    assert all(b in (a, UNKNOWN) for a, b in sides), (op.name, operands)
                checked += 1
    assert checked > 1000


def test_an_unknown_rule_is_asked_for_once(session):
    for op in session._connection.registry.ops:
        op.shape_rule = 999
    x = tensord.asarray([[1.0, 2.0]])
    for _ in range(3):
        assert tensord.sum(x, axis=0).shape == (2,)
    assert session.stats()["round_trips"] == 1
    with pytest.raises(tensord.AxisError):
        tensord.sum(x, axis=2)
