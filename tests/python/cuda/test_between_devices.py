import numpy as np
import pytest
from daemon.test_streams import run_on_random_streams
from daemon.wire import MIB, Code, Handle, code_of, make_op, pb, refused, to_tensor

DEVICES = ["cuda:0", "cuda:1", "cpu"]


def on(device, name, operands, result, **attributes):
    op = make_op(name, [Handle(x) for x in operands], [result], **attributes)
    op.device = device
    return op


def where(session, *handles):
    return [output.device for output in session.execute(pb.Batch(describe=handles)).outputs]


@pytest.mark.parametrize("shape", [(0, 3), (3, 5), (3, 2 * MIB)], ids=str)
def test_a_tensor_crosses_between_every_pair(rig, shape):
    session = rig.open()
    x = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    session.upload(x, handle=1)
    route = ["cuda:1", "cpu", "cuda:0", "cpu", "cuda:1", "cuda:0", "cuda:0"]
    ops = [on(device, "to_device", [i], i + 1) for i, device in enumerate(route, 1)]
    assert not session.execute(pb.Batch(ops=ops)).failures
    assert where(session, *range(2, 9)) == route
    np.testing.assert_array_equal(session.download(8), x)
    assert session.stats()["bytes_between_devices"] == 6 * x.nbytes
    peer_copies = [copy for copy in rig.trace("copy") if copy["direction"] == "peer"]
    assert len(peer_copies) == (2 if x.size else 0)


def test_one_batch_computes_on_all_of_them(rig):
    session = rig.open()
    x = np.arange(6).reshape(2, 3)
    inputs = [pb.Input(handle=i, tensor=to_tensor(x), device=d) for i, d in enumerate(DEVICES, 1)]
    ops = [
        *(make_op("add", [Handle(i), i], [10 + i]) for i in (1, 2, 3)),
        on("", "transpose", [12], 14),
        on("cuda:0", "transpose", [14], 15),
        on("cuda:1", "add", [11, 15], 16),
        on("cuda:0", "add", [16, 13], 17),
        on("cuda:1", "ones", [], 18, shape=[2]),
    ]
    batch = pb.Batch(inputs=inputs, ops=ops, release=[1, 2, 3, 14, 15])
    text = session.client.Explain(pb.ExplainRequest(session=session.id, batch=batch)).text
    assert "device: cpu and cuda:0 and cuda:1" in text
    assert text.count(": transfer on ") == 5
    assert not session.execute(batch).failures
    assert where(session, 11, 12, 13, 16, 17, 18) == [*DEVICES, "cuda:1", "cuda:0", "cuda:1"]
    np.testing.assert_array_equal(session.download(17), 3 * x + 6)


def test_operands_on_two_devices_or_an_unknown_one_fail_their_op_alone(rig):
    session = rig.open()
    x = to_tensor(np.arange(3))
    inputs = [pb.Input(handle=i, tensor=x, device=d) for i, d in enumerate([*DEVICES, "tpu"], 1)]
    update = make_op("slice_update", [Handle(1), 9, 0], [13], replace=True, sizes=[1])
    update.device = "cuda:1"
    ops = [on("", "add", [1, 2], 10), on("cuda:7", "add", [1, 1], 11), on("", "add", [2, 2], 12)]
    failures = session.execute(pb.Batch(inputs=inputs, ops=[*ops, update])).failures
    assert [list(failure.ops) for failure in failures] == [[], [0], [1], [3]]
    assert {failure.error.kind for failure in failures} == {pb.ERROR_KIND_VALUE}
    assert 'no device "tpu"' in failures[0].error.message
    assert "runs on cuda:0, but operand 1 is on cuda:1" in failures[1].error.message
    assert session.download(12).tolist() == [0, 2, 4]
    assert (session.download(13).tolist(), where(session, 13)) == ([0, 1, 2], ["cuda:0"])


def test_an_upload_goes_where_its_header_says(rig):
    session = rig.open()
    header = session.header(1, pb.DTYPE_UINT8, [1])
    header.header.device = "cuda:1"
    rig.client.Upload(iter([header, pb.UploadRequest(chunk=b"\x07")]))
    assert (where(session, 1), session.download(1).tolist()) == (["cuda:1"], [7])
    header.header.device = "cuda:2"
    with refused(Code.INVALID_ARGUMENT, "no device"):
        rig.client.Upload(iter([header]))


def test_a_bad_index_on_one_device_fails_what_another_made_of_it(rig):
    session = rig.open()
    tensors = map(to_tensor, [np.arange(3), np.array([1, 2]), np.array([1, 3])])
    inputs = [pb.Input(handle=i, tensor=x) for i, x in enumerate(tensors, 1)]
    ops = [on("cuda:1", "take", [1, 3], 10), on("cuda:0", "take", [1, 2], 11)]
    ops += [on("cpu", "add", [10, 11], 12), on("cuda:1", "add", [11, 11], 13)]
    (failure,) = session.execute(pb.Batch(inputs=inputs, ops=ops, release=[10, 11])).failures
    assert (list(failure.ops), code_of(failure.error)) == ([0, 2], Code.OUT_OF_RANGE)
    assert session.download(13).tolist() == [2, 4]


def test_a_copy_with_no_room_leaves_the_original(start_rig):
    session = start_rig("--device-memory", "64KiB", "--host-memory", "128KiB").open("cpu")
    session.upload(np.ones(100_000, np.uint8), handle=1)
    (failure,) = session.execute(pb.Batch(ops=[on("cuda:1", "to_device", [1], 2)])).failures
    assert "out of memory on cuda:1" in failure.error.message
    assert session.download(1).all()


@pytest.mark.parametrize("devices", [[""], DEVICES], ids=["one", "all"])
@pytest.mark.parametrize("seed", [1, 2])
def test_streams_change_no_result(start_rig, seed, devices):
    session = start_rig(env={"FAKE_CUDA_SEED": seed}).open()
    run_on_random_streams(session, seed, 300, devices)
