"""Clients' own CUDA code."""

import functools

import numpy as np
import pytest

import tensord

COVERS = ["custom_kernel"]
SOURCE = """
extern "C" __global__ void axpy(int n, float a, const float* x, const double* y, double* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a * x[i] + y[i];  // π
}

extern "C" __global__ void count(const unsigned char* bytes, int* totals) {
  extern __shared__ int seen[];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  seen[thread] = bytes[blockIdx.y * 32 + thread];
  __syncthreads();
  atomicAdd(&totals[seen[31 - thread]], 1);
}
"""
PTX = """// Adds 1.
.version 8.0
.target sm_75
.address_size 64
.visible .entry increment(.param .u32 x, .param .u64 out) {
  .reg .b32 %r<2>;
  .reg .b64 %rd<1>;
  ld.param.u32 %r0, [x];
  ld.param.u64 %rd0, [out];
  add.s32 %r1, %r0, 1;
  st.u32 [%rd0], %r1;
  ret;
}
"""
AXPY = "axpy(int32, float32, float32[], float64[]) -> float64[]"
X = np.arange(6 * 50, dtype=np.float32).reshape(6, 50)
Y = np.linspace(0, 1, X.size)

axpy = functools.partial(
    tensord.custom_kernel, source=SOURCE, signature=AXPY, shape=X.size, grid=3, block=128
)


@pytest.fixture
def start(start_daemon, any_gpu):
    def connect(*flags, **options):
        daemon = start_daemon("--device", "cuda", *flags, env=any_gpu)
        return tensord.connect(daemon.address, token=daemon.token, **options)

    return connect


@pytest.mark.parametrize("options", [{}, {"device": "auto"}, {"optimize": False}], ids=str)
def test_it_runs_among_other_ops_on_any_layout(start, options):
    with start("--custom-kernels", **options) as session:
        x, y = tensord.asarray(X), tensord.asarray(Y)
        result = axpy(X.size, 0.5, x.T, y)
        np.testing.assert_array_equal(np.asarray(result), 0.5 * X.T.ravel() + Y)
        session.reset_stats()
        result = axpy(290, 2.0, x.T, axpy(X.size, 0.25, x.T, y))
        expected = 2 * X.T.ravel() + (0.25 * X.T.ravel() + Y)
        np.testing.assert_array_equal(
            np.asarray(result), np.where(np.arange(300) < 290, expected, 0)
        )
        stats = session.stats()
        assert (stats["round_trips"], stats["kernel_compiles"], stats["cpu_fallbacks"]) == (1, 0, 0)


def test_it_runs_in_a_loop_and_has_no_gradient(start):
    with start("--custom-kernels", device="auto"):
        x = tensord.asarray(X)
        total = tensord.loop(
            4, lambda y: axpy(X.size, 1, x, y), tensord.zeros(300, tensord.float64)
        )
        np.testing.assert_array_equal(np.asarray(total), 4 * X.ravel())
        with pytest.raises(tensord.Error, match="custom_kernel"):
            tensord.eval(tensord.grad(lambda y: axpy(X.size, 1, x, y).sum())(total))


def test_it_gets_its_grid_its_shared_memory_and_zeros(start):
    data = np.random.default_rng(0).integers(0, 9, 5 * 32, np.uint8)
    launch = {"grid": (1, 5), "block": (8, 4), "shared_bytes": 128}
    with start("--custom-kernels"):
        for _ in range(2):
            totals = tensord.custom_kernel(
                data,
                source="\ufeff" + SOURCE.replace("\n", "\r\n"),
                signature=" count( uint8[] )->int32[]",
                shape=9,
                **launch,
            )
            np.testing.assert_array_equal(np.asarray(totals), np.bincount(data))


def test_ptx_goes_to_the_driver(start, any_gpu):
    run = functools.partial(
        tensord.custom_kernel,
        41,
        signature="increment(int32) -> int32[]",
        shape=(),
        grid=1,
        block=1,
    )
    with start("--custom-kernels"):
        with pytest.raises(ValueError, match=r"does not assemble:\n."):
            int(run(source=PTX.replace("add.s32", "add.nonsense")))
        if "fake-cuda" in str(any_gpu):
            pytest.skip("the stand-in runs no PTX")
        assert int(run(source=PTX)) == 42


def test_mistakes_are_named_and_the_session_goes_on(start):
    good = X.size, 1.0, X, Y
    cases = [
        ({"source": SOURCE.replace("y[i]", "z[i]")}, r'kernel.cu\(4\).*"z" is undefined'),
        ({"signature": AXPY.replace("axpy", "other")}, 'no kernel other.*extern "C"'),
        ({"signature": AXPY.replace("int32", "int64")}, r"\[4, 4, 8, 8, 8\].*\[8, 4, 8, 8, 8\]"),
        ({"signature": AXPY.replace("int32", "int")}, '"int", which is no dtype'),
        ({"signature": AXPY.replace("float64[])", "float32[])")}, "argument 3 must be a tensor of"),
        ({"signature": AXPY.replace("float32,", "int32,")}, "argument 1 must be a plain number"),
        ({"signature": "axpy(int32) -> float64[]"}, "takes 1 arguments, but got 4"),
        *(
            ({"signature": text}, "must be like")
            for text in ["", "f()->int8[]", ")->(int8[]", "a;b(int8)->int8[]"]
        ),
        ({"source": "\0"}, "NUL"),
        ({"source": " " * 300_000}, "the limit is"),
        ({"grid": 0}, "grid must be"),
        ({"block": (64, 64)}, "1024 threads"),
        ({"shared_bytes": -1}, "shared memory"),
        ({"shape": -1}, "negative|-1"),
    ]
    with start("--custom-kernels", device="auto"):
        for changes, words in cases:
            with pytest.raises((ValueError, TypeError), match=words):
                tensord.eval(axpy(*good, **changes))
        with pytest.raises(OverflowError):
            axpy(2**40, *good[1:])
        with pytest.raises(tensord.Error, match="needs a CUDA GPU"):
            tensord.eval(axpy(*good[:2], tensord.asarray(X, device="cpu"), Y))
        np.testing.assert_array_equal(np.asarray(axpy(*good)), X.ravel() + Y)


def test_they_are_off_by_default(start):
    with start(), pytest.raises(tensord.Error, match="--custom-kernels"):
        tensord.eval(axpy(X.size, 1.0, X, Y))
