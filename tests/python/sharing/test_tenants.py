"""Tokens stand for tenants, and a session belongs to its tenant."""

from daemon.helpers import assert_works
from daemon.wire import Code, pb, refused

import tensord as td


def test_each_token_opens_sessions_of_its_own_tenant(start_shared):
    shared = start_shared(alice={"memory": "64MiB", "disk": "1GB"}, bob={"weight": 2}, default={})
    for owner in shared.tokens:
        session = shared.client(owner).open()
        for other in shared.tokens.keys() - {owner}:
            with refused(Code.NOT_FOUND):
                shared.client(other).KeepAlive(pb.KeepAliveRequest(session=session.id))
        assert_works(session)
    shared.connect("alice")
    assert int(td.sum(td.arange(4))) == 6
