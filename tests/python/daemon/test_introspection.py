"""What the daemon says of itself: ops, types, health, reflection, counters and metrics."""

import re
import subprocess

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, json_format

from .helpers import SERVING, field, health, reflect, scrape, values_at
from .wire import SERVICE, Code, Handle, code_of, make_op, pb, refused

METRICS = {
    "tensord_batches_total": "counter",
    "tensord_ops_total": "counter",
    "tensord_transfer_bytes_total": "counter",
    "tensord_kernel_launches_total": "counter",
    "tensord_bus_copies_total": "counter",
    "tensord_device_seconds_total": "counter",
    "tensord_spills_total": "counter",
    "tensord_oracle_hits_total": "counter",
    "tensord_cache_hits_total": "counter",
    "tensord_cache_misses_total": "counter",
    "tensord_batch_duration_seconds": "histogram",
    "tensord_batch_queue_seconds": "histogram",
    "tensord_live_bytes": "gauge",
    "tensord_live_handles": "gauge",
    "tensord_sessions": "gauge",
}


def test_list_ops_describes_each_op_and_equals_the_flags_output(client, bin_dir):
    catalog = client.ListOps(pb.ListOpsRequest())
    printed = subprocess.check_output([bin_dir / "tensord", "--list-ops"])
    assert json_format.Parse(printed, pb.ListOpsResponse()) == catalog
    assert len({op.name for op in catalog.ops}) == len(catalog.ops) > 50
    for op in catalog.ops:
        code = pb.ATTRIBUTE_KIND_PROGRAM, pb.ATTRIBUTE_KIND_TEXT
        runs_code = any(spec.kind in code for spec in op.attributes)
        takes_items = pb.OPERAND_KIND_ITEMS in {spec.kind for spec in op.operands}
        assert op.family and op.doc and bool(op.dtype_rules) != (runs_code or takes_items)
        assert op.signature.startswith(f"{op.name}(")
        parameters = [part.name for part in [*op.operands, *op.attributes]]
        assert re.findall(r"(\w+):", op.signature) == parameters


def test_infer_needs_no_session_and_no_memory(client):
    def infer(name, *operands, **attributes):
        types = {1: pb.TensorType(dtype=pb.DTYPE_FLOAT16, shape=[2**40, 5])}
        return client.Infer(pb.InferRequest(op=make_op(name, operands, **attributes), types=types))

    assert [*infer("top_k", Handle(1), k=2).results] == [
        pb.TensorType(dtype=dtype, shape=[2**40, 2]) for dtype in (pb.DTYPE_FLOAT16, pb.DTYPE_INT64)
    ]
    assert infer("arange", start=0, stop=1, step=0.25).results[0].shape == [4]
    wrong = infer("sum", Handle(1), axis=2)
    assert wrong.error.kind == pb.ERROR_KIND_AXIS and not wrong.results
    assert wrong.error.message.startswith("sum: ")
    assert code_of(infer("abs", Handle(2)).error) == Code.NOT_FOUND
    assert code_of(infer("nothing").error) == Code.INVALID_ARGUMENT


def test_explain_needs_no_session_and_no_elements(client):
    tensor = pb.Tensor(dtype=pb.DTYPE_FLOAT32, shape=[2**40])
    batch = pb.Batch(
        inputs=[{"handle": 1, "tensor": tensor}], ops=[make_op("exp", [Handle(1)], [2])]
    )
    assert "kernel launches: 1" in client.Explain(pb.ExplainRequest(batch=batch)).text


def test_health_knows_the_service(client):
    assert health(client) == health(client, SERVICE.full_name) == SERVING
    with refused(Code.NOT_FOUND):
        health(client, "another.Service")


def test_reflection_is_enough_to_call_the_daemon(client):
    for version in ("v1", "v1alpha"):
        services = values_at(reflect(client, field(7, "*"), version), 6, 1, 1)
        assert {*services} == {
            SERVICE.full_name.encode(),
            b"tensord.v1.NameService",
            b"tensord.v1.ProfileService",
            b"tensord.v1.AdminService",
            b"grpc.health.v1.Health",
        }
    for request in (field(4, f"{SERVICE.full_name}.Execute"), field(3, SERVICE.file.name)):
        files = map(
            descriptor_pb2.FileDescriptorProto.FromString, values_at(reflect(client, request), 4, 1)
        )
        by_name, pool = {file.name: file for file in files}, descriptor_pool.DescriptorPool()
        for name in ("tensor", "batch", "registry", "service"):
            pool.Add(by_name[f"tensord/v1/{name}.proto"])
        methods = pool.FindServiceByName(SERVICE.full_name).methods_by_name
        assert [*methods] == [*SERVICE.methods_by_name]
    assert values_at(reflect(client, field(4, "no.Such")), 7, 2) == [b"not found"]


def test_counters_are_per_session_and_add_up_to_the_daemons(start_client):
    client = start_client()
    first, second = client.open(), client.open()
    first.download(first.upload(np.ones(100)))
    second.op("nothing")
    second.run(fetch=[second.op("exp", np.ones(5))])
    expected = [
        {"bytes_to_device": 800, "bytes_from_device": 800, "live_bytes": 800, "live_handles": 1},
        {"batches": 1, "ops": 2, "failed_ops": 1, "kernel_launches": 1, "bytes_from_device": 40},
        {"live_bytes": 0, "cpu_fallbacks": 0, "spills": 0, "demand_loads": 0, "prefetch_hits": 0},
    ]
    assert expected[0].items() <= first.stats().items()
    assert (expected[1] | expected[2]).items() <= second.stats().items()
    totals = {name: count + second.stats()[name] for name, count in first.stats().items()}
    assert (totals | {"sessions": 2}).items() <= client.stats().items()


def test_the_totals_cannot_be_reset(client):
    with refused(Code.INVALID_ARGUMENT, "name a session"):
        client.GetStats(pb.GetStatsRequest(reset=True))


def test_metrics_follow_prometheus_conventions(daemon):
    series, types = scrape(daemon)
    assert METRICS.items() <= types.items()
    for name, kind in types.items():
        assert re.fullmatch("[a-z_]+", name)
        assert name.endswith("_total") == (kind == "counter")
        assert any(key.startswith(name) for key in series)


def test_metrics_move_with_the_work(start_client):
    client = start_client()
    first, _ = scrape(client.daemon)
    constant = "limit|weight|device_up|build_info|start_time"
    assert not any(v for name, v in first.items() if not re.search(constant, name))
    session = client.open()
    x = session.upload(np.ones(100))
    for sequence in (1, 2):
        session.run(fetch=[session.op("sum", x)], sequence=sequence)
    session.op("nothing")
    session.run()
    with refused(Code.ALREADY_EXISTS):
        session.run(sequence=2)
    series = scrape(client.daemon)[0]
    expected = {
        'batches_total{outcome="ok"}': 2,
        'batches_total{outcome="failed"}': 1,
        'batches_total{outcome="refused"}': 1,
        'ops_total{outcome="ok"}': 2,
        'ops_total{outcome="failed"}': 1,
        'transfer_bytes_total{direction="to_device"}': 800,
        'transfer_bytes_total{direction="from_device"}': 16,
        "kernel_launches_total": 2,
        'device_ops_total{device="cpu"}': 2,
        "oracle_accesses_total": 2,
        'oracle_sessions{pattern="unknown"}': 1,
        'oracle_threshold{pattern="unknown"}': 0.7,
        'cache_hits_total{cache="plan"}': 1,
        'cache_misses_total{cache="kernel"}': 1,
        "batch_duration_seconds_count": 3,
        'batch_queue_seconds_bucket{le="+Inf"}': 3,
        "live_bytes": 800,
        "live_handles": 1,
        "sessions": 1,
    }
    assert {name: series[f"tensord_{name}"] for name in expected} == expected
    assert series["tensord_batch_duration_seconds_sum"] > 0
    session.close()
    assert scrape(client.daemon)[0]["tensord_live_bytes"] == 0
