// Cellular automata of logic gates: trainable networks, and the Boolean circuits that they become.
// docs/logic.md defines them. `GateLayer`, `WindowWires` and `GateWires` are in ops.h.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensord/ops.h"
#include "tensord/session.h"
#include "tensord/tree.h"

namespace tensord {
namespace logic {

// A tree, in which the wires are a buffer.
struct Layer {
  void Visit(TreeVisitor& visit);

  // [gates, 16], or in a perception [kernels, gates, 16].
  Tensor logits;
  // Integers, [gates, 2]: the two inputs of each gate.
  Tensor wires;
};

using Layers = std::vector<Layer>;

}  // namespace logic

namespace client {

// The last soft and the last hard results of `PackGates`. Thread-safe.
class FoldCache {
 public:
  FoldCache() = default;
  FoldCache(const FoldCache& other) noexcept : folds_(other.Snapshot()) {}
  FoldCache& operator=(const FoldCache& other) noexcept;

  // Records the op unless it has the results for these very tensors.
  std::array<Tensor, 2> Pack(const logic::Layers& perception, const logic::Layers& update,
                             bool hard) const;

 private:
  struct Fold;
  using Folds = std::array<std::shared_ptr<const Fold>, 2>;

  Folds Snapshot() const;

  mutable std::mutex mutex_;
  mutable Folds folds_;
};

}  // namespace client

namespace logic {

struct PerceiveOptions {
  // Whether a window wraps at the edges. Otherwise it reads zeros beyond them.
  bool periodic = false;
  // Each gate is the function with its greatest logit, and no mix of all 16.
  bool hard = false;
};

// The features of each cell of [..., height, width, channels]: its own channels, and then the
// kernels' outputs by channel, output and kernel.
Tensor Perceive(Tensor state, const Layers& perception, const PerceiveOptions& options = {});

struct UpdateOptions {
  bool hard = false;
};

// The layers in turn, on the last axis.
Tensor Update(Tensor features, const Layers& update, const UpdateOptions& options = {});

struct CircuitRunOptions {
  // The chance that a cell takes its new state in a step. Below 1, the automaton is asynchronous.
  double rate = 1;
  // For those draws. By default the next of the session's.
  std::optional<uint64_t> seed = {};
};

// Hard gates on cells of one bit for each channel. It holds no tensor, so any session can run it.
//
// Signal 9 * c + p is channel c at position p of the row-major 3x3 window. Gate i defines signal
// 9 * channels + i.
class Circuit {
 public:
  // Gives bit 3 - (2a + b) of `function`, from two earlier signals.
  struct Gate {
    bool operator==(const Gate&) const = default;
    void Visit(TreeVisitor& visit);

    int64_t function;
    int64_t a;
    int64_t b;
  };

  // `outputs` has the signal that becomes each channel. An error names the gate or the output.
  Circuit(int64_t channels, std::vector<Gate> gates, std::vector<int64_t> outputs,
          bool periodic = false);

  // {"channels": 1, "periodic": true, "outputs": [9], "gates": [[6, 3, 5]]}, in which other
  // fields are ignored. Errors are of the kind kFile. An old file stays until the new one is whole.
  static Circuit FromJson(std::string_view text);
  std::string ToJson() const;
  static Circuit Load(const std::filesystem::path& path);
  void Save(const std::filesystem::path& path) const;

  // The state is [..., height, width, channels] of zeros and ones, and keeps its dtype.
  Tensor Run(Tensor state, int64_t steps = 1, const CircuitRunOptions& options = {}) const;

  int64_t channels() const { return std::ssize(outputs_); }
  const std::vector<Gate>& gates() const { return gates_; }
  const std::vector<int64_t>& outputs() const { return outputs_; }
  bool periodic() const { return periodic_; }

  bool operator==(const Circuit&) const = default;
  void Visit(TreeVisitor& visit);

 private:
  std::vector<Gate> gates_;
  std::vector<int64_t> outputs_;
  bool periodic_;
};

struct RunOptions {
  bool hard = false;
  // As a circuit's.
  double rate = 1;
  std::optional<uint64_t> seed = {};
};

// A tree, whose members may be assigned freely. It folds its logits into coefficients at the first
// run after one of its tensors has changed, so any other run is a single op. In a program that
// takes it as an argument or as state, each run folds.
class Automaton {
 public:
  Automaton(Layers perception, Layers update, bool periodic = false);

  // The state is [..., height, width, channels].
  Tensor Run(Tensor state, int64_t steps = 1, const RunOptions& options = {}) const;
  // Its hard gates, without those that are dead or pass a signal on. It waits for the daemon.
  Circuit ToCircuit() const;

  void Visit(TreeVisitor& visit);

  Layers perception;
  Layers update;
  bool periodic;

 private:
  client::FoldCache folds_;
};

struct BuildOptions {
  bool periodic = false;
  // Layer i, the perception's first, is wired with seed * 4096 + i, as in the Python SDK. By
  // default each takes the next of the session's.
  std::optional<uint64_t> seed = {};
};

// With the standard wirings, and gates that start by passing their first input on. The first of
// `perception_widths` is 8. A layer as wide as the channels follows the hidden ones.
Automaton BuildAutomaton(Session& session, int64_t channels, int64_t kernels,
                         const Shape& perception_widths, const Shape& hidden_widths,
                         const BuildOptions& options = {});

struct LifeOptions {
  std::optional<uint64_t> seed = {};
};

struct CheckerboardOptions {
  std::optional<uint64_t> seed = {};
  // The deeper model that is trained at a rate of 0.6.
  bool asynchronous = false;
};

// The architectures of Miotti et al., "Differentiable Logic Cellular Automata" (2025), untrained.
Automaton Life(Session& session, const LifeOptions& options = {});
Automaton Checkerboard(Session& session, const CheckerboardOptions& options = {});

}  // namespace logic
}  // namespace tensord
