#include "tests/fake_cuda/machine/footprint.h"

#include "tests/fake_cuda/base/violation.h"

namespace fake_cuda {

void Visit::Unwritten(Range range) const {
  throw Violation(
      kUndefined,
      "device memory never written: read of {} bytes at offset {} of an allocation of {}",
      range.size(), range.begin - range_.begin, range_.size());
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if the system refuses to protect pages.
Footprint::~Footprint() {
  for (Visit& visit : visits_) AddressSpace::Get().Close(*visit.allocation_);
}

Visit& Footprint::Open(Range range, std::string_view access, int device) {
  for (Visit& visit : visits_) {
    if (visit.range().Contains(range)) return visit;
  }
  const std::lock_guard lock(GlobalMutex());
  std::shared_ptr<Allocation> allocation = AddressSpace::Get().Find(range, access);
  Require(allocation->device == device || allocation->device == kHost, CUDA_ERROR_ILLEGAL_ADDRESS,
          "wrong GPU: {} of memory on GPU {} from GPU {}", access, allocation->device, device);
  Require(operation_.after.Includes(allocation->allocated), kUndefined,
          "use before allocation: nothing orders this {} after the stream that allocates", access);
  AddressSpace::Get().Open(*allocation);
  return visits_.emplace_back(std::move(allocation));
}

void Footprint::Commit(const Clock& settled) {
  for (Visit& visit : visits_) {
    Allocation& allocation = *visit.allocation_;
    Require(!allocation.freed_after || allocation.freed_after->Includes(operation_.moment),
            CUDA_ERROR_ILLEGAL_ADDRESS,
            "use after free: nothing orders this before the free of an allocation of {} bytes",
            allocation.range.size());
    std::erase_if(allocation.uses, [&](const Use& use) { return settled.Includes(use.moment); });
    Record(allocation, visit.read_, /*writes=*/false);
    Record(allocation, visit.wrote_, /*writes=*/true);
  }
}

void Footprint::Record(Allocation& allocation, Range range, bool writes) {
  if (range.empty()) return;
  // Whatever has already run in its own chain is itself, or before it.
  const auto follows = [&](const Use& use) {
    return use.moment.chain == operation_.moment.chain || operation_.after.Includes(use.moment);
  };
  for (const Use& use : allocation.uses) {
    if (follows(use) || !(writes || use.writes) || !use.range.Overlaps(range)) continue;
    throw Violation(kUndefined,
                    "race between operations: it {} memory that {} on stream {} {}, and no event, "
                    "graph edge or synchronization orders them",
                    writes ? "writes" : "reads", use.work->name, use.stream,
                    use.writes ? "writes" : "reads");
  }
  std::erase_if(allocation.uses, [&](const Use& use) {
    return follows(use) && range.Contains(use.range) && (writes || !use.writes);
  });
  allocation.uses.push_back({range, writes, operation_.moment, operation_.stream, operation_.work});
}

}  // namespace fake_cuda
