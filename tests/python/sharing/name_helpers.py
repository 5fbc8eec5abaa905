import hashlib

import numpy as np
from daemon.wire import pb

NAME_SERVICE = pb.PublishRequest.DESCRIPTOR.file.services_by_name["NameService"]
X = np.arange(12, dtype=np.float32).reshape(3, 4)


def call(client, method, **fields):
    """A method of NameService, on a raw client."""
    invoke = client.channel.unary_unary(f"/{NAME_SERVICE.full_name}/{method}")
    request = getattr(pb, f"{method}Request")(**fields).SerializeToString()
    answer = invoke(request, metadata=client.metadata, timeout=60)
    return getattr(pb, f"{method}Response").FromString(answer)


def assert_same(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


def file_of(state, name, tenant="default"):
    return state / "names" / tenant / f"{hashlib.sha256(name.encode()).hexdigest()}.safetensors"


def listed(session):
    return [(one.owner, one.name) for one in session.names()]
