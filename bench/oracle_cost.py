"""What the memory oracle costs a request. native/oracle.cc has the method."""

from .process import BIN_DIR, ROOT, Process


def access_seconds(state: str) -> float:
    """In a session that is "roomy" or "spilling"."""
    with Process((str(BIN_DIR / "bench_oracle"), state), ROOT) as program:
        return float(program.read_all())
