#include "client/cpp/core.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>

#include "client/cpp/reject.h"
#include "client/cpp/wire.h"

namespace tensord::client {
namespace {

constexpr size_t kMaxInlineBytes = size_t{1} << 20;
// Recording sends a batch of this size by itself, and waits when this many are unanswered.
constexpr size_t kFlushOps = 16'384;
constexpr size_t kFlushBytes = size_t{4} << 20;
constexpr size_t kMaxUnanswered = 4;
constexpr size_t kMaxInferredBytes = size_t{1} << 20;
constexpr std::chrono::seconds kCloseTimeout(2);

v1::OpenSessionResponse OpenSession(const Connection& connection, const SessionOptions& options,
                                    Deadline deadline) {
  if (options.lease.count() < 0) Reject(ErrorKind::kValue, "the lease is negative");
  v1::OpenSessionRequest request;
  request.set_lease_ms(options.lease.count());
  return connection.Call<v1::OpenSessionResponse>("OpenSession", request, deadline);
}

// Equal messages give equal bytes, whatever the order of their maps.
std::string KeyOf(const google::protobuf::MessageLite& message) {
  std::string key;
  {
    google::protobuf::io::StringOutputStream sink(&key);
    google::protobuf::io::CodedOutputStream output(&sink);
    output.SetSerializationDeterministic(true);
    message.SerializeToCodedStream(&output);
  }
  return key;
}

[[noreturn]] void ThrowExhausted(const std::string& message) {
  throw Error(ErrorCode::kResourceExhausted, ErrorKind::kOther, message);
}

}  // namespace

Value::~Value() { core->Release(handle); }

const Value& Value::Of(const Tensor& tensor) {
  if (!tensor.has_value()) {
    Reject(ErrorKind::kOther, "the tensor holds nothing: it was never assigned, or was moved from");
  }
  return *tensor.value_;
}

Tensor Value::Wrap(std::shared_ptr<const Value> value) {
  Tensor tensor;
  tensor.value_ = std::move(value);
  return tensor;
}

Core::Core(const ConnectOptions& connect, const SessionOptions& options)
    : options_(options),
      connection_(connect),
      rules_(connection_.Call<v1::ListOpsResponse>("ListOps", v1::ListOpsRequest(),
                                                   After(connect.connect_timeout))),
      session_(OpenSession(connection_, options, After(connect.connect_timeout))),
      stream_(connection_, session_.session(),
              {.answered = [this](const Exchange& exchange) { OnAnswer(exchange); },
               .tick = [this] { OnTick(); }}) {}

void Core::Close() noexcept {
  {
    const Lock lock(mutex_);
    if (std::exchange(closed_, true)) return;
    recorded_ = nullptr;
  }
  stream_.Close();
  try {
    v1::CloseSessionRequest request;
    request.set_session(session_.session());
    connection_.Call<v1::CloseSessionResponse>("CloseSession", request, After(kCloseTimeout));
  } catch (const Error&) {
    // A daemon that cannot be told frees the session when its lease ends.
  }
  worker_.Stop();
}

Deadline Core::DeadlineFor(const WaitOptions& options) const {
  return After(options.timeout ? options.timeout : options_.timeout);
}

uint64_t Core::HandleOf(const Tensor& tensor) const {
  const Value& value = Value::Of(tensor);
  if (value.core.get() != this) {
    Reject(ErrorKind::kOther, "{} belongs to another session: download it, and upload it to this",
           ToString(value.type));
  }
  return value.handle;
}

std::vector<TensorType> Core::ResultTypes(std::string_view name, std::span<const Operand> operands,
                                          const Attributes& attributes) {
  std::vector<OperandType> types;
  types.reserve(operands.size());
  for (const Operand& operand : operands) {
    const Tensor* tensor = operand.tensor();
    types.push_back(tensor != nullptr ? OperandType(&tensor->type()) : *operand.literal());
  }
  if (auto results = rules_.Apply(name, types, attributes)) return std::move(*results);
  return Infer(MakeInferRequest(name, types, attributes));
}

std::vector<TensorType> Core::Infer(const v1::InferRequest& request) {
  std::string key = KeyOf(request);
  Lock lock = LockOpen();
  if (const auto known = inferred_.find(key); known != inferred_.end()) return known->second;
  lock.unlock();

  ++round_trips_;
  const auto response = connection_.Call<v1::InferResponse>("Infer", request, DeadlineFor({}));
  if (response.has_error()) throw FromWire(response.error());
  std::vector<TensorType> results;
  for (const v1::TensorType& type : response.results()) results.push_back(TypeOf(type));

  constexpr size_t kEntryBytes = 256;
  lock.lock();
  if (inferred_bytes_ > kMaxInferredBytes) {
    inferred_.clear();
    inferred_bytes_ = 0;
  }
  inferred_bytes_ += key.size() + kEntryBytes;
  inferred_.emplace(std::move(key), results);
  return results;
}

Tensor Core::Adopt(uint64_t handle, TensorType type) {
  return Value::Wrap(std::make_shared<Value>(shared_from_this(), handle, std::move(type)));
}

std::vector<Tensor> Core::Record(std::string_view name, std::span<const Operand> operands,
                                 const Attributes& attributes, bool replace) {
  // The daemon would refuse the whole batch, with every other op in it.
  if (operands.size() > limits().max_operands_per_op()) {
    Reject(ErrorKind::kValue, "{}: got {} operands; the limit is {}", name, operands.size(),
           limits().max_operands_per_op());
  }
  std::vector<TensorType> types = ResultTypes(name, operands, attributes);
  auto op = std::make_unique<v1::Op>();
  op->set_name(name.data(), name.size());
  op->set_replace(replace);
  SetAttributes(attributes, *op);
  for (const Operand& operand : operands) {
    if (const Tensor* tensor = operand.tensor()) {
      op->add_operands()->set_handle(HandleOf(*tensor));
    } else {
      SetLiteral(*operand.literal(), *op->add_operands());
    }
  }

  Lock lock = LockWithRoom(types.size());
  const uint64_t first = next_handle_;
  for (size_t i = 0; i < types.size(); ++i) op->add_results(next_handle_++);
  recorded_bytes_ += op->ByteSizeLong();
  recorded_->batch().mutable_ops()->AddAllocated(op.release());
  lock.unlock();

  std::vector<Tensor> results;
  results.reserve(types.size());
  for (TensorType& type : types) results.push_back(Adopt(first + results.size(), std::move(type)));
  return results;
}

Tensor Core::Upload(TensorType type, std::span<const std::byte> bytes, const WaitOptions& options) {
  if (bytes.size() != type.nbytes()) {
    Reject(ErrorKind::kValue, "{} takes {} bytes, but got {}", ToString(type), type.nbytes(),
           bytes.size());
  }
  Lock lock = LockWithRoom(1);
  const uint64_t handle = next_handle_++;
  if (bytes.size() <= kMaxInlineBytes) {
    v1::Input& input = *recorded_->batch().add_inputs();
    input.set_handle(handle);
    SetType(type, *input.mutable_tensor());
    if (!bytes.empty()) input.mutable_tensor()->set_data(bytes.data(), bytes.size());
    recorded_bytes_ += input.ByteSizeLong();
    lock.unlock();
    bytes_uploaded_ += bytes.size();
    return Adopt(handle, std::move(type));
  }

  // What has been released may be the room that this needs.
  if (recorded_->batch().release_size() > 0) SendRecorded(false);
  lock.unlock();
  const bool room_may_come = stream_.unanswered() > 0;
  v1::UploadHeader header;
  header.set_session(session_.session());
  header.set_handle(handle);
  SetType(type, *header.mutable_type());
  // Made first, since an upload that seems to fail may still have defined the handle.
  Tensor tensor = Adopt(handle, std::move(type));
  const Deadline deadline = DeadlineFor(options);
  try {
    ++round_trips_;
    connection_.Upload(header, bytes, deadline, options.progress);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kResourceExhausted || !room_may_come) throw;
    round_trips_ += 2;
    stream_.Await(stream_.last_sequence(), deadline);
    connection_.Upload(header, bytes, deadline, options.progress);
  }
  bytes_uploaded_ += bytes.size();
  return tensor;
}

void Core::Release(uint64_t handle) {
  const Lock lock(mutex_);
  if (!closed_) recorded_->batch().add_release(handle);
}

uint64_t Core::ReserveHandles(size_t count) {
  const Lock lock = LockOpen();
  return std::exchange(next_handle_, next_handle_ + count);
}

std::shared_ptr<Value> Core::Claim(uint64_t handle) {
  const Lock lock = LockOpen();
  ++live_handles_;
  return std::make_shared<Value>(shared_from_this(), handle, TensorType{});
}

Core::Lock Core::LockOpen() {
  Lock lock(mutex_);
  if (closed_) {
    throw Error(ErrorCode::kCancelled, ErrorKind::kSessionLost, "the session is closed");
  }
  return lock;
}

// A full batch is sent before the next op, not after the last, so that it takes along the releases
// of that op's operands.
Core::Lock Core::LockWithRoom(size_t handles) {
  const size_t max_ops = std::min<size_t>(kFlushOps, limits().max_ops_per_batch());
  const uint64_t max_handles = limits().max_handles_per_session();
  while (true) {
    Lock lock = LockOpen();
    const v1::Batch& batch = recorded_->batch();
    const bool handles_left = live_handles_ + handles <= max_handles;
    if (handles_left && recorded_bytes_ < kFlushBytes &&
        std::cmp_less(std::max(batch.ops_size(), batch.inputs_size()), max_ops)) {
      live_handles_ += handles;
      return lock;
    }
    if (!handles_left && batch.release_size() == 0) {
      ThrowExhausted(fmt::format("a session may hold {} tensors at a time", max_handles));
    }
    if (stream_.unanswered() < kMaxUnanswered) {
      SendRecorded(false);
      continue;
    }
    lock.unlock();
    ++round_trips_;
    stream_.Await(stream_.last_sequence() - kMaxUnanswered + 1, DeadlineFor({}));
  }
}

bool Core::HasWork() const {
  const v1::Batch& batch = recorded_->request.batch();
  return batch.ops_size() > 0 || batch.inputs_size() > 0;
}

std::shared_ptr<Exchange> Core::SendRecorded(bool attended) {
  std::shared_ptr<Exchange> exchange = std::exchange(recorded_, std::make_shared<Exchange>());
  v1::Batch& batch = exchange->batch();
  batch.set_unoptimized(options_.unoptimized);
  live_handles_ -= batch.release_size();
  recorded_bytes_ = 0;
  releases_waiting_ = false;
  stream_.Send(exchange, attended);
  return exchange;
}

void Core::SendIfAny() {
  if (HasWork() || recorded_->batch().release_size() > 0) SendRecorded(false);
}

void Core::Flush() {
  const Lock lock = LockOpen();
  SendIfAny();
}

std::shared_ptr<Exchange> Core::Submit(std::span<const uint64_t> fetch,
                                       std::span<const uint64_t> describe, bool attended) {
  const Lock lock = LockOpen();
  recorded_->batch().mutable_fetch()->Add(fetch.begin(), fetch.end());
  recorded_->batch().mutable_describe()->Add(describe.begin(), describe.end());
  return SendRecorded(attended);
}

void Core::Submit(const std::shared_ptr<Exchange>& exchange) {
  exchange->hand_built = true;
  exchange->batch().set_unoptimized(options_.unoptimized);
  // gRPC would end the stream over it, and with that the session.
  constexpr size_t kSequenceBytes = 16;
  const size_t size = exchange->request.ByteSizeLong() + kSequenceBytes;
  if (size > limits().max_message_bytes()) {
    ThrowExhausted(fmt::format("the batch takes {} bytes; the limit is {}", size,
                               limits().max_message_bytes()));
  }
  const Lock lock = LockOpen();
  SendIfAny();
  stream_.Send(exchange, true);
}

const v1::BatchResult& Core::Wait(const Exchange& exchange, Deadline deadline) {
  ++round_trips_;
  stream_.Await(exchange.sequence(), deadline);
  const Lock lock(answers_mutex_);
  if (lost_updates_ && lost_updates_->sequence <= exchange.sequence()) {
    const LostUpdates lost = *std::exchange(lost_updates_, std::nullopt);
    const std::string others =
        lost.count > 1 ? fmt::format(" (and {} more failed updates)", lost.count - 1) : "";
    throw Error(lost.first.code(), lost.first.kind(), lost.first.what() + others);
  }
  if (exchange.response.has_refusal()) throw FromWire(exchange.response.refusal());
  const v1::Batch& batch = exchange.request.batch();
  if (exchange.response.result().outputs_size() != batch.fetch_size() + batch.describe_size()) {
    ThrowMalformed("the wrong number of outputs");
  }
  return exchange.response.result();
}

bool Core::Settled() {
  const Lock lock = LockOpen();
  if (HasWork() || stream_.unanswered() > 0) return false;
  const Lock answers(answers_mutex_);
  return !lost_updates_;
}

void Core::Read(const v1::Output& output, std::span<std::byte> to, Deadline deadline,
                const Progress& progress) {
  if (output.has_error()) throw FromWire(output.error());
  if (output.has_tensor()) {
    CopyElements(output.tensor(), to);
  } else {
    v1::DownloadRequest request;
    request.set_session(session_.session());
    request.set_handle(output.handle());
    ++round_trips_;
    connection_.Download(request, to, deadline, progress);
  }
  bytes_downloaded_ += to.size();
}

Plan Core::Explain(std::optional<v1::Batch> batch, Deadline deadline) {
  v1::ExplainRequest request;
  request.set_session(session_.session());
  Lock lock = LockOpen();
  if (batch) SendIfAny();
  *request.mutable_batch() = batch ? std::move(*batch) : v1::Batch(recorded_->batch());
  request.mutable_batch()->set_unoptimized(options_.unoptimized);
  lock.unlock();
  round_trips_ += stream_.unanswered() > 0 ? 2 : 1;
  stream_.Await(stream_.last_sequence(), deadline);
  const auto response = connection_.Call<v1::ExplainResponse>("Explain", request, deadline);
  return {response.text(), response.graphviz()};
}

Counters Core::Stats(Deadline deadline) {
  Flush();
  stream_.Await(stream_.last_sequence(), deadline);
  v1::GetStatsRequest request;
  request.set_session(session_.session());
  const auto response = connection_.Call<v1::GetStatsResponse>("GetStats", request, deadline);
  Counters counters(response.counters().begin(), response.counters().end());
  counters["round_trips"] = round_trips_;
  counters["bytes_uploaded"] = bytes_uploaded_;
  counters["bytes_downloaded"] = bytes_downloaded_;
  return counters;
}

void Core::OnAnswer(const Exchange& exchange) {
  const Lock lock(answers_mutex_);
  const auto lose = [&](const v1::Error& error) {
    if (!lost_updates_) lost_updates_ = {FromWire(error), exchange.sequence(), 0};
    ++lost_updates_->count;
  };
  for (const v1::Failure& failure : exchange.response.result().failures()) {
    if (failure.update_lost()) lose(failure.error());
  }
  if (exchange.response.has_refusal() && !exchange.hand_built) {
    // No handle holds this error, and the batch's releases did not happen.
    lose(exchange.response.refusal());
    const auto& releases = exchange.request.batch().release();
    refused_releases_.insert(refused_releases_.end(), releases.begin(), releases.end());
  }
}

// Gives memory back when the program has gone quiet. Recorded ops hold their batch back, since
// sending it early would keep them from fusing with those to come.
void Core::OnTick() {
  const Lock lock(mutex_);
  if (closed_) return;
  {
    const Lock answers(answers_mutex_);
    recorded_->batch().mutable_release()->Add(refused_releases_.begin(), refused_releases_.end());
    live_handles_ += refused_releases_.size();
    refused_releases_.clear();
  }
  const bool only_releases = !HasWork() && recorded_->batch().release_size() > 0;
  if (std::exchange(releases_waiting_, only_releases) && only_releases) SendRecorded(false);
}

}  // namespace tensord::client
