"""A timeline of a session's work on the daemon."""

import contextlib
import itertools
from collections.abc import Iterator

from . import _protocol as pb
from ._errors import Error
from ._files import Path, name_of
from ._files.disk import replacing
from ._recorder import Recorder


@contextlib.contextmanager
def profiling(recorder: Recorder, path: Path) -> Iterator[None]:
    name = name_of(path)
    recorder.scheduler.settle(recorder.scheduler.lanes)
    _switch(recorder, True)
    try:
        yield
        recorder.scheduler.settle(recorder.scheduler.lanes)
        with replacing(name) as file:
            file.writelines(_pages(recorder))
    finally:
        with contextlib.suppress(Error):
            _switch(recorder, False)


def _switch(recorder: Recorder, on: bool) -> None:
    request = pb.SetProfilingRequest(session=recorder.connection.session, on=on)
    recorder.connection.call(
        "ProfileService/SetProfiling", request.SerializeToString(), pb.SetProfilingResponse
    )


def _pages(recorder: Recorder) -> Iterator[bytes]:
    for number in itertools.count():
        request = pb.ReadProfileRequest(session=recorder.connection.session, page=number)
        page = recorder.connection.call(
            "ProfileService/ReadProfile", request.SerializeToString(), pb.ReadProfileResponse
        )
        yield page.text.encode()
        if not page.has_more:
            return
