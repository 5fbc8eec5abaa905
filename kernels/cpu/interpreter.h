// Runs bytecode a tile at a time: each step is one vector loop over a few hundred elements. That
// is close to compiled code in speed, with no compiler and no pause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cpu/accessor.h"
#include "kernels/cpu/bytecode.h"
#include "kernels/cpu/traversal.h"
#include "kernels/device.h"

namespace tensord::kernels::cpu {

// Bytecode, tied to the tensors of one launch. Threads share it.
struct Launch {
  Launch(const Bytecode& code, const Geometry& args, Order order);

  const Bytecode& code;
  std::span<const Argument> operands;
  int64_t rows;
  int64_t columns;
  // By operand.
  absl::InlinedVector<Accessor, 4> inputs;
  Accessor output;
  // The output is written past the cache.
  bool streams;

  // A large dense input.
  struct Feed {
    const std::byte* data;
    int element_size;
  };
  // The processor cannot guess that these are wanted while it computes on registers, so each pass
  // fetches a part of their next tile.
  absl::InlinedVector<Feed, 4> feeds;
  // By operand: how many bytes ahead a native loop fetches it instead.
  absl::InlinedVector<int64_t, 8> leads;
};

// One thread's registers. A thread has one interpreter at a time.
class Interpreter {
 public:
  // No tile has more than `capacity` elements, or more than `row_capacity` rows to reduce.
  Interpreter(const Launch& launch, int64_t capacity, int64_t row_capacity);
  ~Interpreter();

  // Runs the whole program on whole rows, and stores the result.
  void RunRows(Range rows);

  // A kReduce kernel in parts. The first gives the elements to reduce; once partials() have taken
  // all of theirs, the second finishes those rows and stores the result.
  const void* RunPrologue(Range elements);
  void RunEpilogue(Range rows);
  Partials partials() const { return partials_; }

 private:
  using Steps = std::span<const Bytecode::Step>;

  std::byte* Register(const Bytecode::Step& step) const { return registers_ + step.reg * pitch_; }
  // The last step writes to `destination`, if it has one and has anything to write.
  void Run(Steps steps, const Range& rows, const Range& elements, std::byte* destination = nullptr);
  void Prefetch(int64_t first_element) const;
  std::byte* Load(const Bytecode::Step& step, Range range, std::byte* tile) const;
  void RunAndStore(Steps steps, const Range& rows, const Range& elements);

  const Launch& launch_;
  const Bytecode& code_;
  // How many elements of the next tile each pass fetches.
  int64_t prefetch_part_;
  int64_t pitch_;
  std::byte* registers_;
  Partials partials_;
  // Where each value of the current tile is: in a register, or still in its tensor. Then, for each
  // operand, its error slot or what to prefetch of it.
  void** values_;
};

}  // namespace tensord::kernels::cpu
