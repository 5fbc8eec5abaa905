// Contexts, modules, limits and pools, and the means by which tests steer the stand-in.
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <future>
#include <thread>

#include "tests/fake_cuda/tests/harness.h"

namespace fake_cuda::test {
namespace {

constexpr const char* kBounded = R"(extern "C" __global__ __launch_bounds__(128) void kernel() {})";

bool Contains(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

TEST(Driver, NoCurrentContext) {
  ExpectCaught("no current context", [](bool bug) {
    const Gpu gpu;
    std::thread([&] {
      if (!bug) Ok(cuCtxSetCurrent(gpu.context));
      NewStream();
    }).join();
  });
}

TEST(Driver, AnotherContextsFunction) {
  ExpectCaught("wrong context: the function", [](bool bug) {
    const Gpu first(0);
    CUfunction theirs = Increment();
    const Gpu second(1);
    const CUdeviceptr cell = second.Upload(Ints{0});
    Launch(bug ? theirs : Increment(), 1, 1, second.stream, cell, cell);
  });
}

TEST(Driver, DestroyedHandle) {
  ExpectCaught("the stream is destroyed", [](bool bug) {
    const Gpu gpu;
    Ok(cuStreamDestroy(bug ? gpu.stream : NewStream()));
    Record(gpu.stream);
  });
}

TEST(Driver, LaunchLimitsAndUnloading) {
  struct Shape {
    unsigned blocks_x = 1, blocks_y = 65535, threads = 128, shared_bytes = 48 << 10;
    std::optional<int> allowed;
  };
  const auto launch = [](Shape shape, bool wait) {
    const Gpu gpu;
    CUmodule module = nullptr;
    CUfunction kernel = nullptr;
    Ok(cuModuleLoadData(&module, Compile(kBounded).data()));
    Ok(cuModuleGetFunction(&kernel, module, "kernel"));
    if (shape.allowed) {
      Ok(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                            *shape.allowed));
    }
    Ok(cuLaunchKernel(kernel, shape.blocks_x, shape.blocks_y, 1, shape.threads, 1, 1,
                      shape.shared_bytes, gpu.stream, nullptr, nullptr));
    if (wait) Ok(cuStreamSynchronize(gpu.stream));
    Ok(cuModuleUnload(module));
    return gpu.stream;
  };
  for (const Shape bad : {Shape{.blocks_x = 0}, Shape{.blocks_y = 65536}, Shape{.threads = 129},
                          Shape{.shared_bytes = (48 << 10) + 1}}) {
    ExpectCaught("launch limits", [&](bool bug) { launch(bug ? bad : Shape(), /*wait=*/false); });
  }
  constexpr int kAll = 227 << 10;
  for (const Shape bad : {Shape{.shared_bytes = kAll, .allowed = kAll - 1}, Shape{.allowed = 1024},
                          Shape{.allowed = kAll + 1}}) {
    ExpectCaught("bytes of shared memory", [&](bool bug) {
      launch(bug ? bad : Shape{.shared_bytes = kAll, .allowed = kAll}, /*wait=*/false);
    });
  }
  ExpectCaught("its module was unloaded",
               [&](bool bug) { Ok(cuStreamSynchronize(launch({.blocks_y = 1}, !bug))); });
}

TEST(Driver, OnlyASoundImageForThisGpuLoads) {
  ExpectClean([] {
    const Gpu gpu;
    CUmodule module = nullptr;
    VERIFY(cuModuleLoadData(&module, Compile(kBounded, "sm_80").data()) ==
           CUDA_ERROR_NO_BINARY_FOR_GPU);
    VERIFY(cuModuleLoadData(&module, kBounded) == CUDA_ERROR_INVALID_IMAGE);
    std::string cubin = Compile(kBounded);
    cubin[cubin.size() / 2] ^= 1;
    VERIFY(cuModuleLoadData(&module, cubin.data()) == CUDA_ERROR_INVALID_IMAGE);
    VERIFY(Compile(kBounded, "compute_90").empty());
  });
}

TEST(Driver, AnImageLoadsInAnotherProcessWithAnEmptyCache) {
  const std::string path = testing::TempDir() + "cubin-" + std::to_string(getpid());
  ExpectClean([&] { std::ofstream(path) << Compile(kBounded); });
  ExpectClean([&] {
    setenv("FAKE_CUDA_CACHE", std::getenv("FAKE_CUDA_CONTROL"), 1);
    const Gpu gpu;
    std::string cubin;
    std::getline(std::ifstream(path), cubin, '\0');
    CUmodule module = nullptr;
    CUfunction kernel = nullptr;
    Ok(cuModuleLoadData(&module, cubin.data()));
    Ok(cuModuleGetFunction(&kernel, module, "kernel"));
    Launch(kernel, 1, 1, gpu.stream);
    Ok(cuStreamSynchronize(gpu.stream));
  });
  std::remove(path.c_str());
}

TEST(Driver, TheRealCompilerJudgesTheSource) {
  // g++ would take it.
  ExpectClean([] {
    VERIFY(Contains(Compile("__global__ int kernel() { return 0; }"), "must have a void return"));
  });
}

TEST(Driver, AFreeHoldsItsMemoryUntilItHasRun) {
  ExpectClean([] {
    setenv("FAKE_CUDA_MEMORY", "1000", 1);
    const Gpu gpu;
    cuuint64_t keep_all = UINT64_MAX;
    Ok(cuMemPoolSetAttribute(gpu.pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_all));
    Ok(cuMemFreeAsync(gpu.Allocate(600), gpu.stream));
    CUdeviceptr address = 0;
    VERIFY(cuMemAllocFromPoolAsync(&address, 600, gpu.pool, gpu.stream) ==
           CUDA_ERROR_OUT_OF_MEMORY);

    Ok(cuStreamSynchronize(gpu.stream));
    size_t free = 0;
    size_t total = 0;
    Ok(cuMemGetInfo(&free, &total));
    VERIFY(free == 400 && total == 1000);
    Ok(cuMemPoolTrimTo(gpu.pool, 0));
    Ok(cuMemGetInfo(&free, &total));
    VERIFY(free == 1000);
  });
}

TEST(Control, NoDevices) {
  ExpectClean([] {
    setenv("FAKE_CUDA_DEVICES", "0", 1);
    VERIFY(cuInit(0) == CUDA_ERROR_NO_DEVICE);
  });
}

TEST(Control, OutOfMemoryIsNotSticky) {
  ExpectClean([] {
    const Gpu gpu;
    Switch("out-of-memory-once", true);
    CUdeviceptr address = 0;
    VERIFY(cuMemAllocFromPoolAsync(&address, 4, gpu.pool, gpu.stream) == CUDA_ERROR_OUT_OF_MEMORY);
    gpu.Allocate(4);
  });
}

TEST(Control, NorIsARefusedLaunchOrCopy) {
  ExpectClean([] {
    const Gpu gpu;
    CUdeviceptr cell = gpu.Upload(Ints{1});
    void* parameters[] = {&cell, &cell};
    int value = 0;
    for (const char* name : {"fail-launch-once", "fail-upload-once", "fail-download-once"}) {
      Switch(name, true);
    }
    VERIFY(cuLaunchKernel(Increment(), 1, 1, 1, 1, 1, 1, 0, gpu.stream, parameters, nullptr) ==
           CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    VERIFY(cuMemcpyHtoDAsync(cell, &value, 4, gpu.stream) == CUDA_ERROR_INVALID_VALUE);
    VERIFY(cuMemcpyDtoHAsync(&value, cell, 4, gpu.stream) == CUDA_ERROR_INVALID_VALUE);
    VERIFY(gpu.Download<int>(cell, 1)[0] == 1);
  });
}

TEST(Control, AFatalErrorIsSticky) {
  ExpectSticky("injected fatal", [] {
    const Gpu gpu;
    const CUdeviceptr cell = gpu.Upload(Ints{0});
    Switch("fatal", true);
    Launch(Increment(), 1, 1, gpu.stream, cell, cell);
    VERIFY(cuStreamSynchronize(gpu.stream) == CUDA_ERROR_ILLEGAL_ADDRESS);
    Switch("fatal", false);
  });
}

TEST(Control, AHeldStreamHoldsNoOther) {
  ExpectClean([] {
    const Gpu held;
    const Gpu other;
    const CUdeviceptr cell = held.Upload(Ints{0});
    Switch("hold-stream-1", true);
    Launch(Increment(), 1, 1, held.stream, cell, cell);
    CUevent done = Record(held.stream);
    for (int i = 0; i < 5; ++i) {
      VERIFY(other.Download<int>(other.Upload(Ints{i}), 1)[0] == i);
      VERIFY(cuEventQuery(done) == CUDA_ERROR_NOT_READY);
    }
    Switch("hold-stream-1", false);
    Await(done);
  });
}

TEST(Control, AHeldCompileMayThenFail) {
  ExpectClean([] {
    Switch("hold-compiles", true);
    auto log = std::async(std::launch::async, [] { return Compile(kBounded); });
    while (TraceLines().empty()) std::this_thread::yield();
    Gpu().Upload(Ints{1});
    Switch("fail-compile", true);
    Switch("hold-compiles", false);
    VERIFY(Contains(log.get(), "injected"));
  });
}

TEST(Control, TheSeedPicksTheOrderOfThreads) {
  const auto first_thread = [](const char* seed) {
    setenv("FAKE_CUDA_SEED", seed, 1);
    const Gpu gpu;
    const CUdeviceptr cell = gpu.Upload(Ints{-1});
    Launch(Kernel("(int* first) { atomicCAS(first, -1, threadIdx.x); }"), 1, 200, gpu.stream, cell);
    std::_Exit(gpu.Download<int>(cell, 1)[0]);
  };
  std::vector<int> statuses;
  const auto note = [&](int status) { return WIFEXITED(statuses.emplace_back(status)); };
  for (const char* seed : {"1", "2", "1"}) EXPECT_EXIT(first_thread(seed), note, "");
  EXPECT_NE(statuses[0], statuses[1]);
  EXPECT_EQ(statuses[0], statuses[2]);
}

TEST(Control, Trace) {
  ExpectClean([] {
    const Gpu gpu(1);
    const CUdeviceptr cells = gpu.Allocate(8);
    Ok(cuMemcpyHtoDAsync(cells, PinnedInts(2), 8, gpu.stream));
    Launch(Increment(), 1, 2, gpu.stream, cells, cells);
    Await(Record(gpu.stream));
    std::vector<std::string> lines = TraceLines();
    VERIFY(lines.size() == 8 && lines[4].starts_with(R"({"call":"compile","name":"test.cu",)"));
    lines.erase(lines.begin() + 4);
    const std::vector<std::string> expected = {
        R"({"call":"allocate","device":1,"stream":1,"bytes":8})",
        R"({"call":"synchronize","device":1,"stream":1,"on":"stream"})",
        R"({"call":"pin","device":1,"stream":0,"bytes":8})",
        R"({"call":"copy","device":1,"stream":1,"direction":"upload","bytes":8,"pinned":true})",
        (R"({"call":"launch","device":1,"stream":1,"kernel":"kernel","blocks":1,"threads":2,)"
         R"("captured":false})"),
        R"({"call":"record","device":1,"stream":1,"event":1})",
        R"({"call":"ready","device":1,"stream":1,"event":1})"};
    VERIFY(lines == expected);
  });
}

}  // namespace
}  // namespace fake_cuda::test
