"""The raw protocol over a gRPC channel with default limits. Nothing here checks a request."""

import inspect
import itertools
import time
from contextlib import contextmanager
from functools import partial

import grpc
import ml_dtypes
import numpy as np
import pytest

from tensord import _protocol as pb

MIB = 1 << 20
Code = grpc.StatusCode
SERVICE = pb.ExecuteRequest.DESCRIPTOR.file.services_by_name["TensorService"]

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DTYPE_CODES = {
    np.dtype(name.removeprefix("DTYPE_").lower()): code
    for name, code in vars(pb).items()
    if name.startswith("DTYPE_") and code != pb.DTYPE_UNSPECIFIED
}
DTYPE_OF_CODE = {code: dtype for dtype, code in DTYPE_CODES.items()}


class Handle(int):
    """As an operand, any other number is a literal."""


class ProgramHandle(Handle):
    """As an attribute."""


class OpFailed(Exception):
    def __init__(self, error):
        super().__init__(error.message)
        self.error = error


def code_of(error):
    return next(code for code in Code if code.value[0] == error.code)


@contextmanager
def refused(code, words=""):
    """Expects a call to end with this status."""
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code() == code, caught.value.details()
    assert words in caught.value.details()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def _fields(value):
    if isinstance(value, ProgramHandle):
        return {"program": value}
    if isinstance(value, Handle):
        return {"handle": value}
    if isinstance(value, bool):
        return {"bool_value": value}
    if isinstance(value, int):
        return {"int_value" if value < 2**63 else "uint_value": value}
    if isinstance(value, float):
        return {"float_value": value}
    if isinstance(value, complex):
        return {"complex_value": {"real": value.real, "imag": value.imag}}
    if isinstance(value, str) and value not in map(str, DTYPE_CODES):
        return {"choice": value}
    if isinstance(value, list | tuple):
        return {"ints": {"values": value}}
    return {"dtype": DTYPE_CODES[np.dtype(value)]}


def make_op(name, operands=(), results=(), replace=0, device="", **attributes):
    return pb.Op(
        name=name,
        operands=[_fields(operand) for operand in operands],
        attributes={key: pb.Attribute(**_fields(value)) for key, value in attributes.items()},
        results=results,
        replace=int(replace),
        device=device,
    )


def to_tensor(array):
    return pb.Tensor(dtype=DTYPE_CODES[array.dtype], shape=array.shape, data=array.tobytes())


def to_array(described, data):
    return np.frombuffer(data, DTYPE_OF_CODE[described.dtype]).reshape(tuple(described.shape))


class Client:
    """Has each method of the service as an attribute, which sends the token."""

    def __init__(self, daemon, metadata=None):
        self.daemon = daemon
        self.channel = grpc.insecure_channel(daemon.address, [("grpc.enable_http_proxy", 0)])
        bearer = [("authorization", f"Bearer {daemon.token}")]
        self.metadata = bearer if metadata is None else metadata
        for method in SERVICE.methods:
            sides = (method.client_streaming, method.server_streaming)
            kind = "_".join("stream" if streams else "unary" for streams in sides)
            call = getattr(self.channel, kind)(
                f"/{SERVICE.full_name}/{method.name}",
                lambda message: message.SerializeToString(),
                getattr(pb, method.output_type.name).FromString,
            )
            bound = partial(call, metadata=self.metadata, timeout=300)
            if not method.server_streaming:
                bound.future = partial(call.future, metadata=self.metadata, timeout=300)
            setattr(self, method.name, bound)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def open(self, lease_ms=0, device="", tf32=False):
        request = pb.OpenSessionRequest(lease_ms=lease_ms, device=device, tf32=tf32)
        opened = self.OpenSession(request)
        return Session(self, opened.session, opened.device)

    def stats(self, session=""):
        return dict(self.GetStats(pb.GetStatsRequest(session=session)).counters)


class Session:
    """Records inputs and ops. A batch releases all that it defines, but for what is in `keep`."""

    def __init__(self, client, session_id, device=""):
        self.client = client
        self.id = session_id
        self.device = device
        self._handles = map(Handle, itertools.count(1))
        self._pending = pb.Batch()
        self._defined = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.client.CloseSession(pb.CloseSessionRequest(session=self.id))

    def new_handle(self):
        return next(self._handles)

    def input(self, array):
        """Takes an array, or a Tensor message as it is."""
        if isinstance(array, np.ndarray) and array.nbytes > MIB:
            handle = self.upload(array)
        else:
            handle = self.new_handle()
            tensor = to_tensor(array) if isinstance(array, np.ndarray) else array
            self._pending.inputs.add(handle=handle, tensor=tensor)
        self._defined.append(handle)
        return handle

    def op(self, name, *operands, result_count=1, **attributes):
        operands = [self.input(x) if isinstance(x, np.ndarray) else x for x in operands]
        results = [self.new_handle() for _ in range(result_count)]
        self._pending.ops.append(make_op(name, operands, results, **attributes))
        self._defined += results
        return results[0] if result_count == 1 else results

    def program(self, build, rest=0, **types):
        """Of the ops that `build` records. A keyword gives a parameter the type of an array.

        If `build` ends with `*parameters`, it gets `rest` of those.
        """
        outer = self._pending, self._defined
        self._pending, self._defined = pb.Batch(), []
        names = [*inspect.signature(build).parameters]
        names[len(names) - bool(rest) :] = [f"{names[-1]}{i}" for i in range(rest)]
        parameters = {name: self.new_handle() for name in names}
        results = build(*parameters.values())
        inner, (self._pending, self._defined) = self._pending, outer
        self._pending.programs.extend(inner.programs)
        program = self._pending.programs.add(
            handle=self.new_handle(),
            name=build.__name__,
            ops=inner.ops,
            results=[results] if isinstance(results, Handle) else results,
        )
        for name, handle in parameters.items():
            like = types.get(name)
            described = like is not None and {"dtype": DTYPE_CODES[like.dtype], "shape": like.shape}
            program.parameters.add(handle=handle, name=name, type=described or None)
        return ProgramHandle(program.handle)

    def batch(self, keep=(), release=(), **fields):
        """Takes what has been recorded."""
        batch, self._pending = self._pending, pb.Batch()
        defined, self._defined = self._defined, []
        batch.MergeFrom(pb.Batch(release=sorted({*defined} - {*keep} | {*release}), **fields))
        return batch

    def request(self, batch):
        return pb.ExecuteRequest(session=self.id, batch=batch)

    def execute(self, batch):
        return self.client.Execute(self.request(batch)).result

    def run(self, **options):
        return self.execute(self.batch(**options))

    def explain(self, **options):
        return self.client.Explain(pb.ExplainRequest(session=self.id, batch=self.batch(**options)))

    def outcomes(self, handles, **options):
        """Runs what has been recorded, and gives an array or an Error for each handle."""
        batch = self.batch(fetch=handles, **options)
        # What is too large to be fetched has to outlive the batch.
        later = {*handles} & {*batch.release}
        batch.release[:] = sorted({*batch.release} - later)
        outcomes = [self.read(output) for output in self.execute(batch).outputs]
        self.execute(pb.Batch(release=later))
        return outcomes

    def read(self, output):
        if output.HasField("tensor"):
            return to_array(output.tensor, output.tensor.data)
        return output.error if output.HasField("error") else self.download(output.handle)

    def get(self, handle, **options):
        (outcome,) = self.outcomes([handle], **options)
        if isinstance(outcome, pb.Error):
            raise OpFailed(outcome)
        return outcome

    def error(self, handle, **options):
        (outcome,) = self.outcomes([handle], **options)
        assert isinstance(outcome, pb.Error), outcome
        return outcome

    def header(self, handle, dtype, shape):
        """The first message of an upload. `dtype` is a code of the protocol."""
        described = pb.TensorType(dtype=dtype, shape=shape)
        return pb.UploadRequest(header={"session": self.id, "handle": handle, "type": described})

    def upload(self, array, handle=None):
        handle = self.new_handle() if handle is None else handle
        data = array.tobytes()
        chunks = (pb.UploadRequest(chunk=data[at : at + MIB]) for at in range(0, len(data), MIB))
        header = self.header(handle, DTYPE_CODES[array.dtype], array.shape)
        self.client.Upload(itertools.chain([header], chunks))
        return handle

    def download(self, handle):
        """An array, or an Error."""
        first, *rest = self.client.Download(pb.DownloadRequest(session=self.id, handle=handle))
        if first.HasField("error"):
            return first.error
        return to_array(first.type, b"".join(message.chunk for message in rest))

    def stats(self):
        return self.client.stats(self.id)

    @contextmanager
    def counting(self):
        """Gives a dict that afterwards holds how much each counter grew."""
        before, growth = self.stats(), {}
        yield growth
        growth.update({name: count - before[name] for name, count in self.stats().items()})
