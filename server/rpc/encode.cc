#include "server/rpc/encode.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "server/graph/error.h"
#include "server/runtime/limits.h"

namespace tensord::rpc {
namespace {

using runtime::BatchResult;

// These are converted by position.
static_assert(ir::kDTypes.size() == v1::Dtype_MAX);
static_assert(static_cast<int>(graph::ErrorKind::kLinalg) == v1::ErrorKind_MAX);

// Past this many bytes of messages in one result, errors keep their codes but lose their text.
constexpr int64_t kMaxErrorTextBytes = 256 << 10;
constexpr int64_t kBareFailureBytes = 32;

template <typename Message>
void EncodeType(const ir::TensorType& type, Message& out) {
  out.set_dtype(Encode(type.dtype));
  out.mutable_shape()->Assign(type.shape.begin(), type.shape.end());
}

// False, with nothing added, if a double would round an element.
bool EncodeValues(const BatchResult::Elements& elements, v1::Tensor& out) {
  return ir::Dispatch(PartOf(elements.type.dtype), [&]<typename T>(T element) {
    for (size_t at = 0; at < elements.data.size(); at += sizeof element) {
      std::memcpy(&element, &elements.data[at], sizeof element);
      const auto value = ir::Convert<double>(element);
      if (std::integral<T> && std::abs(value) >= 0x1p53) {
        out.clear_values();
        return false;
      }
      out.add_values(value);
    }
    return true;
  });
}

class ResultEncoder {
 public:
  ResultEncoder(bool as_values, size_t failures)
      : as_values_(as_values),
        growth_room_(runtime::kMaxFetchBytes / 2 -
                     kBareFailureBytes * static_cast<int64_t>(failures)) {}

  void Add(const BatchResult::Failure& failure, v1::Failure& out) {
    Add(failure.cause, *out.mutable_error());
    out.mutable_ops()->Assign(failure.ops.begin(), failure.ops.end());
    out.set_update_lost(failure.update_lost);
  }

  void Add(BatchResult::Output& output, v1::Output& out) {
    out.set_handle(output.handle);
    if (const auto* cause = std::get_if<runtime::CausePtr>(&output.value)) {
      Add(*cause, *out.mutable_error());
    } else if (auto* elements = std::get_if<BatchResult::Elements>(&output.value)) {
      Add(*elements, *out.mutable_tensor());
    } else {
      EncodeType(std::get<ir::TensorType>(output.value), *out.mutable_type());
      out.set_device(std::string(output.device));
    }
  }

 private:
  void Add(const runtime::CausePtr& cause, v1::Error& out) {
    Encode(*cause, out);
    text_room_ -= std::ssize(out.message());
    if (text_room_ < 0) out.clear_message();
  }

  void Add(BatchResult::Elements& elements, v1::Tensor& out) {
    EncodeType(elements.type, out);
    const int64_t growth = elements.type.bytes() * (8 / SizeOf(PartOf(elements.type.dtype)) - 1);
    if (as_values_ && growth <= growth_room_ && EncodeValues(elements, out)) {
      growth_room_ -= growth;
    } else {
      out.set_data(std::move(elements.data));
    }
  }

  const bool as_values_;
  int64_t text_room_ = kMaxErrorTextBytes;
  // How much larger than their bytes the elements may become as doubles.
  int64_t growth_room_;
};

}  // namespace

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

v1::Dtype Encode(ir::DType dtype) { return static_cast<v1::Dtype>(static_cast<int>(dtype) + 1); }

void Encode(const ir::TensorType& type, v1::TensorType& out) { EncodeType(type, out); }

void Encode(const ops::Program::Batching& batching, v1::Batching& out) {
  out.set_axis(batching.axis);
  out.set_parameters(batching.parameters);
}

void Encode(const runtime::LoopProgress& progress, v1::Progress& out) {
  out.set_op(progress.op);
  out.set_done(progress.done);
  out.set_total(progress.total);
  out.mutable_values()->Assign(progress.values.begin(), progress.values.end());
}

void Encode(const runtime::Cause& cause, v1::Error& out) {
  out.set_code(static_cast<int>(cause.status.code()));
  out.set_kind(static_cast<v1::ErrorKind>(graph::KindOf(cause.status)));
  out.set_message(std::string(cause.status.message()));
  out.set_sequence(cause.sequence);
  if (cause.op) out.set_op(*cause.op);
}

void Encode(BatchResult result, bool as_values, v1::BatchResult& out) {
  ResultEncoder encoder(as_values, result.failures.size());
  // Outputs first: theirs are the errors that a user is waiting to read.
  for (BatchResult::Output& output : result.outputs) encoder.Add(output, *out.add_outputs());
  for (const BatchResult::Failure& failure : result.failures)
    encoder.Add(failure, *out.add_failures());
}

}  // namespace tensord::rpc
