"""What the memory oracle loads between batches, on a GPU that holds a quarter of the tensors."""

import random

import pytest
from daemon.helpers import scrape
from daemon.wire import pb, wait_until

from .shuffles import MATRIX_BYTES, ROWS, assert_hold, chain, product, room_for, shuffles

SLOTS = 8
COUNT = 4 * SLOTS
AHEAD = SLOTS // 4  # Guesses may take a quarter of the memory.


class Library:
    """A session with so many matrices, of which each batch reads one."""

    def __init__(self, rig, count=COUNT):
        self.rig, self.session = rig, rig.open()
        self.matrices = shuffles(count)
        self.handles = [self.session.upload(x) for x in self.matrices]
        rig.forget()

    def read(self, order, paced=True):
        """Asking for statistics makes the oracle catch up, however little time its thread gets."""
        for i in order:
            result = self.session.op("matmul", ROWS, self.handles[i])
            (output,) = self.session.run(fetch=[result]).outputs
            assert (self.session.read(output) == ROWS @ self.matrices[i]).all()
            if paced:
                self.session.stats()

    def loads(self):
        return sum(copy["bytes"] == MATRIX_BYTES for copy in self.rig.copies("upload"))

    def outlook(self):
        (outlook,) = self.rig.client.GetStats(pb.GetStatsRequest(session=self.session.id)).patterns
        return outlook


@pytest.fixture
def rig(start_rig):
    return start_rig("--device", "cuda:0", "--device-memory", room_for(SLOTS))


@pytest.fixture
def library(rig):
    return Library(rig)


SCAN = [*range(COUNT)]
CHAIN = random.Random(0).sample(SCAN, COUNT)
# Every round counts, though nothing can foresee a chain's first.
ORDERS = {
    "sequential": SCAN * 5,
    "strided": [5 * i % COUNT for i in SCAN] * 6,
    "pointer_chase": CHAIN * 18,
}
PACES = [pytest.param(True, id="paced"), pytest.param(False, id="free", marks=pytest.mark.long)]


@pytest.mark.parametrize("paced", PACES)
@pytest.mark.parametrize("pattern", ORDERS)
def test_nine_loads_in_ten_are_prefetched(library, pattern, paced):
    order = ORDERS[pattern]
    library.read(order, paced)
    stats = library.session.stats()
    wait_until(lambda: library.loads() >= stats["prefetches"] + stats["demand_loads"])
    assert len(order) - SLOTS <= library.loads() <= len(order) + SLOTS
    assert stats["prefetch_hits"] >= 0.9 * library.loads()
    assert stats["oracle_accesses"] == len(order) >= stats["oracle_predictions"]
    assert stats["oracle_predictions"] >= stats["oracle_hits"] >= stats["prefetch_hits"]
    outlook = library.outlook()
    assert outlook.name == pattern and outlook.confidence > 0.95
    assert outlook.threshold == pytest.approx(0.7 - 0.02 * (stats["oracle_predictions"] // 100))


@pytest.mark.parametrize("paced", PACES)
def test_random_access_wastes_under_one_copy_in_twenty(library, paced):
    library.read(random.Random(1).choices(SCAN, k=400), paced)
    stats = library.session.stats()
    assert library.loads() > 250
    assert stats["prefetches"] - stats["prefetch_hits"] < 0.05 * library.loads()
    outlook = library.outlook()
    assert outlook.name == "random" and outlook.confidence < 0.7 < outlook.threshold


def test_loads_start_while_the_client_is_silent(library):
    library.read(SCAN[: 3 * SLOTS], paced=False)
    # The first few were on the GPU from the start.
    wait_until(lambda: library.loads() == 2 * SLOTS + AHEAD)
    with library.session.counting() as counts:
        library.read(SCAN[3 * SLOTS :][:AHEAD])
    assert (counts["prefetch_hits"], counts["demand_loads"]) == (AHEAD, 0)


def test_with_no_predictor_every_load_is_on_demand(start_rig):
    library = Library(start_rig("--device-memory", room_for(SLOTS), "--predictor", "off"))
    library.read(SCAN * 2)
    answer = library.rig.client.GetStats(pb.GetStatsRequest(session=library.session.id))
    assert not answer.patterns
    assert answer.counters["demand_loads"] == library.loads() >= 2 * COUNT - SLOTS
    assert answer.counters["oracle_accesses"] == answer.counters["prefetches"] == 0


def test_a_guess_at_a_released_tensor_loads_nothing(library):
    library.read(CHAIN * 2 + CHAIN[:10])
    session, doomed = library.session, CHAIN[10 + AHEAD]
    session.run(release=[library.handles[doomed]])
    # Another session's tensors have the same handles, and must not be taken for it.
    other = library.rig.open()
    assert library.handles[doomed] in [other.upload(x) for x in shuffles(COUNT)]
    with session.counting() as counts:
        library.read(CHAIN[10 : 10 + AHEAD])
    assert counts["prefetches"] == other.stats()["bytes_loaded"] == 0
    library.read(CHAIN[11 + AHEAD :])
    session.close()
    other.close()
    library.rig.await_no_memory_in_use()


def test_it_backs_off_when_a_scan_turns_random_and_resumes_after(library):
    library.read(SCAN * 2)
    with library.session.counting() as counts:
        library.read(random.Random(2).choices(SCAN, k=100))
    assert counts["prefetches"] <= AHEAD
    library.read(SCAN)
    with library.session.counting() as counts:
        library.read(SCAN)
    assert counts["prefetch_hits"] >= 0.9 * COUNT


def test_reading_tensors_back_in_order_loads_nothing(library):
    library.read([COUNT - 1])
    for handle, matrix in 2 * [*zip(library.handles, library.matrices, strict=True)]:
        assert_hold(library.session, [handle], [matrix])
        assert (library.session.get(handle) == matrix).all()
        assert library.session.stats()["prefetches"] == 0


def fill_the_gpu(library, *first):
    """A batch that goes through more of the last matrices than fit."""
    session, order = library.session, [*first, *range(-SLOTS - 2, 0)]
    result = session.get(chain(session, ROWS, [library.handles[i] for i in order]))
    assert (result == product(ROWS, [library.matrices[i] for i in order])).all()
    session.stats()


def test_the_end_of_a_scan_is_not_loaded_again_and_again(library):
    fill_the_gpu(library)
    for i in range(SLOTS):
        library.read([i])
        # Its operands stay hot, and so tell the oracle nothing.
        fill_the_gpu(library)
    assert library.outlook().confidence > 0.7
    with library.session.counting() as counts:
        for _ in range(10):
            fill_the_gpu(library)
    assert counts["wasted_prefetches"] <= AHEAD


def test_it_backs_off_when_batches_push_out_its_right_guesses(library):
    steps = SCAN[: 2 * SLOTS] * 6
    with library.session.counting() as counts:
        for i in steps:
            fill_the_gpu(library, i)
    assert counts["oracle_hits"] > 0.8 * len(steps)
    assert counts["wasted_prefetches"] < 0.7 * len(steps)


def test_the_metrics_average_the_sessions_of_a_pattern(rig):
    libraries = [Library(rig, count=2 * SLOTS) for _ in range(3)]
    scan = SCAN[: 2 * SLOTS]
    for library, order in zip(libraries, [scan, scan * 8, scan[::2] * 3], strict=True):
        library.read(order, paced=False)
    series, _ = scrape(rig.daemon)
    short, long, strided = (library.outlook() for library in libraries)
    assert (short.threshold, long.threshold) == (0.7, 0.68)
    expected = {
        'sessions{pattern="sequential"}': 2,
        'confidence{pattern="sequential"}': (short.confidence + long.confidence) / 2,
        'threshold{pattern="sequential"}': 0.69,
        'sessions{pattern="strided"}': 1,
        'confidence{pattern="strided"}': strided.confidence,
        'threshold{pattern="strided"}': 0.7,
        "accesses_total": 21 * SLOTS,
        **{
            f"{name}_total": sum(x.session.stats()[f"oracle_{name}"] for x in libraries)
            for name in ("predictions", "hits")
        },
    }
    ours = {name: value for name, value in series.items() if "oracle" in name}
    assert ours == pytest.approx({f"tensord_oracle_{name}": x for name, x in expected.items()})
