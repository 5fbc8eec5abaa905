// Device memory and pinned host memory, with what is needed to judge each use of them.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/fake_cuda/base/range.h"
#include "tests/fake_cuda/machine/clock.h"
#include "tests/fake_cuda/machine/timeline.h"

namespace fake_cuda {

// What the host sees in place of bytes that hold no value.
constexpr char kPoison = '\xa5';
// The `device` of pinned memory.
constexpr int kHost = -1;

struct Use {
  Range range;
  bool writes;
  Moment moment;
  int stream;
  std::shared_ptr<const Work> work;
};

struct Allocation {
  Range range;
  int device;
  // For each byte of device memory, whether it holds a value. Running operations use it unlocked.
  char* written = nullptr;

  // Of pinned memory: the GPUs that can reach it, a bit for each. Its pool may add to them.
  std::shared_ptr<const uint64_t> reach;

  Moment allocated;
  // Set once its free is queued: what is sure to have finished by then.
  std::optional<Clock> freed_after;
  // Finished uses that a later one could still race with.
  std::vector<Use> uses;
  // Queued copies to or from pinned memory, until the host has seen them finish.
  std::vector<Use> copies;
  // How many running operations have it open.
  int visitors = 0;
};

// Addresses are never reused, and device memory is inaccessible unless it is open.
class AddressSpace {
 public:
  static AddressSpace& Get();

  std::shared_ptr<Allocation> Allocate(uint64_t bytes, int device);
  // Its pages go once nothing has it open.
  void Release(Allocation& allocation);

  // Whether the address was ever the stand-in's. If not, it is ordinary host memory.
  bool Manages(uintptr_t address) const;
  // The live allocation that holds all of `range`, or a violation that says where it fell.
  std::shared_ptr<Allocation> Find(Range range, std::string_view access) const;

  void Open(Allocation& allocation);
  void Close(Allocation& allocation);

 private:
  uintptr_t Reserve(uint64_t bytes);

  std::vector<Range> arenas_;
  Range unused_;
  std::map<uintptr_t, std::shared_ptr<Allocation>> live_;
};

}  // namespace fake_cuda
