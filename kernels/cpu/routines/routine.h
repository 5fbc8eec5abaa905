// How an ir::Routine runs: on each matrix or row of its operand, as an independent problem.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "kernels/arithmetic.h"
#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {

// Where an array lies in a block of scratch memory.
template <typename T>
struct Slot {
  int64_t offset = 0;

  T* In(std::byte* block) const { return reinterpret_cast<T*>(block + offset); }
};

// Lays arrays out in a block. All are aligned alike, so that a library rounds alike in any block.
class Workspace {
 public:
  template <typename T>
  Slot<T> Add(int64_t count) {
    const Slot<T> slot = {bytes_};
    bytes_ += RoundUp(std::max<int64_t>(count, 1) * sizeof(T), 64);
    return slot;
  }

  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

// One matrix or row of a launch.
struct Problem {
  const LaunchArgs& args;
  Crew& crew;
  // Of `count`, in row-major order.
  int64_t index;
  int64_t count;
  // Laid out by the solver's `own`, for this thread alone.
  std::byte* own;
  // Laid out by its `shared`, and filled by its Prepare.
  std::byte* shared;
};

// A routine, for problems of one size. Immutable, so any number of launches may use it at once.
class Solver {
 public:
  virtual ~Solver() = default;

  // Once for each launch.
  virtual void Prepare(std::byte* /*shared*/, std::byte* /*own*/, Crew& /*crew*/) const {}
  // A failure's message is a predicate, such as "is singular".
  virtual absl::Status Solve(const Problem& problem) const = 0;

  Workspace own;
  Workspace shared;
  // Roughly what a cache pays to keep it.
  int64_t bytes = 256;
};

// The matrices of a launch.
struct MatrixTask {
  ir::Routine routine;
  ir::DType dtype;
  int rows;
  int columns;
  int64_t parameter;
};

// Each takes the routines of its own file.
std::unique_ptr<Solver> MakeLuSolver(const MatrixTask& task);
std::unique_ptr<Solver> MakeCholeskySolver(const MatrixTask& task);
std::unique_ptr<Solver> MakeQrSolver(const MatrixTask& task);
std::unique_ptr<Solver> MakeSvdSolver(const MatrixTask& task);
std::unique_ptr<Solver> MakeEigenSolver(const MatrixTask& task);
// `side` is the operand's last.
std::unique_ptr<Solver> MakeFftSolver(ir::Routine routine, ir::DType dtype, int64_t side,
                                      int64_t parameter);

// The schedule asks for a workspace for each thread that it can use.
std::shared_ptr<const Schedule> FitRoutine(const ir::Kernel& kernel, const Geometry& geometry,
                                           int threads);
std::unique_ptr<CpuProgram> CompileRoutine(const ir::Kernel& kernel);

}  // namespace tensord::kernels::cpu
