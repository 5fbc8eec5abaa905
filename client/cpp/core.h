#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "client/cpp/devices.h"
#include "client/cpp/generator.h"
#include "client/cpp/handles.h"
#include "client/cpp/link.h"
#include "client/cpp/program_store.h"
#include "client/cpp/recorder.h"
#include "client/cpp/transfers.h"
#include "client/cpp/type_oracle.h"
#include "client/cpp/value.h"
#include "tensord/session.h"

namespace tensord::client {

struct PlacedType {
  TensorType type;
  // One of the core's `Devices`.
  const std::string* device;
};

// What an op or a program does beside giving results.
struct Effects {
  // It draws random numbers, and names no seed.
  bool draws = false;
  LoopReports loops = {};
};

struct Invocation {
  std::string_view name;
  std::span<const Operand> operands;
  const Attributes& attributes;
  // The name of one of the core's `Devices`, or empty.
  std::string_view device = {};
  // So many first results replace as many first operands.
  size_t replace = 0;
};

// A session's parts, which its tensors and streams share, and the calls that span them.
// Thread-safe.
class Core : public std::enable_shared_from_this<Core> {
 public:
  Core(const ConnectOptions& connect, const SessionOptions& options);

  static Core& Of(const Session& session) { return session.core(); }

  void Close() noexcept;

  Link& link() { return link_; }
  const Devices& devices() const { return devices_; }
  const TypeRules& rules() const { return types_.rules(); }
  Handles& handles() { return handles_; }
  Recorder& recorder() { return recorder_; }
  Transfers& transfers() { return transfers_; }
  ProgramStore& programs() { return programs_; }
  Generator& generator() { return generator_; }

  // The calling thread's.
  uint32_t current_stream() const;
  // What the session takes in place of the daemon's float32 or complex64.
  DType DefaultFor(DType fallback) const;
  // Throws for another session's tensor, and for a traced one.
  const std::shared_ptr<const Value>& ValueOf(const Tensor& tensor) const;
  // Those among the attributes. Throws for another session's.
  Recorder::Operands ProgramsIn(const Attributes& attributes) const;

  // The device that is named, or else the one where the operands meet, or else the session's.
  const std::string& Place(std::string_view name, std::span<const Operand> operands,
                           std::string_view device = {}) const;

  // Into the thread's trace, if it has one. With no device, the op runs where its operands are, and
  // an update where its old value is.
  std::vector<Tensor> Record(std::string_view name, std::span<const Operand> operands,
                             const Attributes& attributes, std::string_view device = {},
                             size_t replace = 0);
  // The same for an op that has been checked, and whose results are known.
  std::vector<Tensor> Emit(const Invocation& invocation, std::vector<PlacedType> results,
                           const Effects& effects);
  Tensor Upload(TensorType type, std::span<const std::byte> bytes, const UploadOptions& options);
  Tensor UploadAsync(uint32_t stream, Array array, const UploadOptions& options);

  // With no stream, for all of them.
  void Sync(std::optional<uint32_t> stream, const WaitOptions& options);
  // Once the batches that it follows have run.
  Plan Explain(v1::Batch batch, const Frontier& follows, const WaitOptions& options);
  // With `reset`, the counts then start again from 0.
  Statistics Stats(const WaitOptions& options, bool reset);

 private:
  // Throws for another session's tensor.
  const std::shared_ptr<const Value>& Own(const Tensor& tensor) const;
  std::shared_ptr<Value> NewValue(TensorType type, const std::string& device);
  // A float or a complex number as a tensor of the session's dtype for it.
  Tensor Materialize(const Scalar& number, const std::string& device);
  // Waits for the operands that have an unknown side.
  void LearnSides(std::span<const Operand> operands);
  void RequireOperandLimit(std::string_view name, size_t count) const;

  Link link_;
  const Devices devices_;
  TypeOracle types_;
  Handles handles_;
  Recorder recorder_;
  Transfers transfers_;
  ProgramStore programs_{*this};
  Generator generator_;
  std::atomic<bool> closed_ = false;
};

}  // namespace tensord::client
