// Mistakes in the order of work, and in the lifetime of memory.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <thread>

#include "tests/fake_cuda/tests/harness.h"

namespace fake_cuda::test {
namespace {

// A writer on one stream and a reader on another, with `order` between them.
void ProduceAndConsume(const std::function<void(CUevent produced, CUstream consumer)>& order) {
  const Gpu gpu;
  CUstream producer = NewStream();
  const CUdeviceptr first = gpu.Upload(Ints{1});
  const CUdeviceptr second = gpu.Upload(Ints{0});
  const CUdeviceptr third = gpu.Upload(Ints{0});
  Launch(Increment(), 1, 1, producer, first, second);
  order(Record(producer), gpu.stream);
  Launch(Increment(), 1, 1, gpu.stream, second, third);
  Ok(cuStreamSynchronize(producer));
  VERIFY(gpu.Download<int>(third, 1)[0] == 3);
}

TEST(Stream, MissingEvent) {
  ExpectCaught("race between operations", [](bool bug) {
    ProduceAndConsume([&](CUevent produced, CUstream consumer) {
      if (!bug) Ok(cuStreamWaitEvent(consumer, produced, 0));
    });
  });
}

TEST(Stream, OnlyAQueryThatSucceedsOrdersWork) {
  ExpectCaught("race between operations", [](bool bug) {
    ProduceAndConsume([&](CUevent produced, CUstream /*consumer*/) {
      Switch("hold-kernels", true);
      for (int poll = 0; poll < 5; ++poll) VERIFY(cuEventQuery(produced) == CUDA_ERROR_NOT_READY);
      Switch("hold-kernels", false);
      if (!bug) Await(produced);
    });
  });
}

TEST(Stream, WaitBeforeTheRecord) {
  ExpectCaught("race between operations", [](bool bug) {
    const Gpu gpu;
    CUstream other = NewStream();
    const CUdeviceptr cell = gpu.Upload(Ints{0});
    CUevent event = Record(other);
    Launch(Increment(), 1, 1, other, cell, cell);
    if (bug) Ok(cuStreamWaitEvent(gpu.stream, event, 0));
    Ok(cuEventRecord(event, other));
    if (!bug) Ok(cuStreamWaitEvent(gpu.stream, event, 0));
    const int seen = gpu.Download<int>(cell, 1)[0];
    Ok(cuEventSynchronize(event));
    VERIFY(seen == 1);
  });
}

TEST(Stream, StreamsMayShareReadsAndSplitAnAllocation) {
  ExpectCaught("race between operations", [](bool bug) {
    const Gpu gpu;
    CUstream other = NewStream();
    const CUdeviceptr in = gpu.Upload(Ints{1, 2});
    const CUdeviceptr out = gpu.Allocate(16);
    Launch(Increment(), 1, 2, gpu.stream, in, out);
    Launch(Increment(), 1, 2, other, in, out + (bug ? 4 : 8));
    Ok(cuStreamSynchronize(other));
    VERIFY(gpu.Download<int>(out, 4) == Ints({2, 3, 2, 3}));
  });
}

TEST(Stream, PinnedBufferReusedEarly) {
  ExpectCaught("pinned memory reused early", [](bool bug) {
    const Gpu gpu;
    const CUdeviceptr cells = gpu.Allocate(8);
    int* slot = PinnedInts(100) + 50;
    for (const int i : {0, 1}) {
      *slot = 10 + i;
      Ok(cuMemcpyHtoDAsync(cells + 4 * i, slot, 4, gpu.stream));
      if (!bug) Await(Record(gpu.stream));
    }
    VERIFY(gpu.Download<int>(cells, 2) == Ints({10, 11}));
  });
}

TEST(Stream, PinnedBufferFreedEarly) {
  ExpectCaught("use after free: nothing orders a download", [](bool bug) {
    const Gpu gpu;
    int* slot = PinnedInts(1);
    Ok(cuMemcpyDtoHAsync(slot, gpu.Upload(Ints{1}), 4, gpu.stream));
    if (!bug) Ok(cuStreamSynchronize(gpu.stream));
    Ok(cuMemFreeHost(slot));
  });
}

TEST(Stream, AHostPoolThatWasNotShared) {
  ExpectCaught("the memory is not pinned for GPU 0", [](bool bug) {
    const Gpu gpu;
    const CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_HOST, 0}};
    const CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, bug ? 1 : 0},
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemoryPool pool = nullptr;
    CUdeviceptr slot = 0;
    Ok(cuMemPoolCreate(&pool, &properties));
    Ok(cuMemPoolSetAccess(pool, &access, 1));
    Ok(cuMemAllocFromPoolAsync(&slot, 4, pool, gpu.stream));
    Ok(cuMemcpyAsync(slot, gpu.Upload(Ints{7}), 4, gpu.stream));
    Ok(cuStreamSynchronize(gpu.stream));
    VERIFY(*std::bit_cast<int*>(slot) == 7);
  });
}

TEST(Stream, ADownloadReadEarlyIsPoison) {
  ExpectClean([] {
    const Gpu gpu;
    int* slot = PinnedInts(1);
    *slot = 7;
    Ok(cuMemcpyDtoHAsync(slot, gpu.Upload(Ints{7}), 4, gpu.stream));
    VERIFY(*slot == static_cast<int>(0xa5a5a5a5));
    Await(Record(gpu.stream));
    VERIFY(*slot == 7);
  });
}

TEST(Stream, UseAfterFree) {
  for (const bool free_runs_first : {false, true}) {
    ExpectCaught("use after free", [&](bool bug) {
      const Gpu gpu;
      CUstream freeing = NewStream();
      const CUdeviceptr cell = gpu.Upload(Ints{0});
      Launch(Increment(), 1, 1, gpu.stream, cell, cell);
      if (!bug) Ok(cuStreamWaitEvent(freeing, Record(gpu.stream), 0));
      Ok(cuMemFreeAsync(cell, freeing));
      if (free_runs_first) Ok(cuStreamSynchronize(freeing));
      Ok(cuStreamSynchronize(gpu.stream));
    });
  }
}

TEST(Stream, UseBeforeAllocation) {
  ExpectCaught("use before allocation", [](bool bug) {
    const Gpu gpu;
    CUstream allocating = NewStream();
    const CUdeviceptr in = gpu.Upload(Ints{0});
    CUdeviceptr out = 0;
    Ok(cuMemAllocFromPoolAsync(&out, 4, gpu.pool, allocating));
    if (!bug) Ok(cuStreamSynchronize(allocating));
    Launch(Increment(), 1, 1, gpu.stream, in, out);
    VERIFY(gpu.Download<int>(out, 1)[0] == 1);
  });
}

TEST(Stream, CopyOutOfBounds) {
  ExpectCaught("out of bounds: copy of 8 bytes", [](bool bug) {
    const Gpu gpu;
    VERIFY(gpu.Download<int>(gpu.Upload(Ints{4}), bug ? 2 : 1)[0] == 4);
  });
}

TEST(Stream, AnotherGpusMemory) {
  ExpectCaught("wrong GPU", [](bool bug) {
    const Gpu first(0);
    const CUdeviceptr there = first.Upload(Ints{4});
    const Gpu second(1);
    const CUdeviceptr here = second.Allocate(4);
    Ok(cuMemcpyPeerAsync(here, second.context, there, first.context, 4, second.stream));
    Launch(Increment(), 1, 1, second.stream, bug ? there : here, here);
    VERIFY(second.Download<int>(here, 1)[0] == 5);
  });
}

TEST(Stream, TheHostCannotTouchDeviceMemory) {
  ExpectClean([] {
    const Gpu gpu;
    // The system reports the fault that the program would have taken.
    const auto can_read = [file = memfd_create("copy", 0)](const void* address) {
      return write(file, address, 1) == 1;
    };
    VERIFY(can_read(PinnedInts(1)));
    VERIFY(!can_read(std::bit_cast<void*>(gpu.Upload(Ints{1}))));
  });
}

TEST(Stream, ManyThreadsAtOnce) {
  ExpectClean([] {
    static constexpr int kRounds = 50;
    std::vector<std::jthread> threads;
    for (const int device : {0, 1, 0, 1, 0, 1}) {
      threads.emplace_back([device] {
        const Gpu gpu(device);
        CUfunction increment = Increment();
        const CUdeviceptr cells = gpu.Upload(Ints(256));
        for (int round = 0; round < kRounds; ++round) {
          CUstream stream = NewStream();
          Launch(increment, 4, 64, stream, cells, cells);
          Await(Record(stream));
          Ok(cuStreamDestroy(stream));
        }
        VERIFY(gpu.Download<int>(cells, 256) == Ints(256, kRounds));
      });
    }
  });
}

}  // namespace
}  // namespace fake_cuda::test
