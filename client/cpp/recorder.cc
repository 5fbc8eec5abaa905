#include "client/cpp/recorder.h"

#include <algorithm>
#include <map>

#include "client/cpp/reject.h"
#include "client/cpp/wire.h"

namespace tensord::client {
namespace {

// Recording sends a batch of this size by itself.
constexpr size_t kFlushOps = 16'384;
constexpr size_t kFlushBytes = size_t{4} << 20;
// The daemon reads this many batches ahead for each stream, and one that took more would stall the
// others. A stream that has no others may run further ahead with batches that are not full.
constexpr size_t kMaxUnanswered = 4;
constexpr size_t kMaxUnansweredAlone = 64;

}  // namespace

Recorder::Recorder(Link& link, Handles& handles)
    : link_(link),
      handles_(handles),
      lanes_(link.limits().max_streams()),
      pipeline_(link, {.answered = [this](const Exchange& exchange) { OnAnswer(exchange); },
                       .tick = [this] { OnTick(); }}) {
  const Lock lock(mutex_);
  lanes_.at(kDefaultStream).open = true;
}

void Recorder::Close() {
  pipeline_.Close();
  const Lock lock(mutex_);
  for (Lane& lane : lanes_) lane.draft.reset();
}

uint32_t Recorder::OpenStream(const std::function<bool(uint32_t)>& quiet) {
  const Lock lock = LockOpen();
  std::optional<uint32_t> chosen;
  for (uint32_t stream = 0; stream < lanes_.size(); ++stream) {
    const Lane& lane = lanes_[stream];
    if (lane.open) continue;
    chosen = stream;
    if (Answered(lane.sent) && !lost_work_.AnyIn(lane.sent) && quiet(stream)) break;
  }
  if (!chosen) {
    ThrowExhausted("a session may have {} streams at a time beside its default one; destroy one",
                   lanes_.size() - 1);
  }
  lanes_[*chosen].open = true;
  ++open_streams_;
  // The daemon reads ahead for a stream only once it has seen it.
  if (lanes_[*chosen].sent.last(*chosen) == 0) SendReleases(*chosen);
  return *chosen;
}

void Recorder::CloseStream(uint32_t stream) {
  const Lock lock(mutex_);
  if (lanes_[stream].draft) SendDraft(stream);
  lanes_[stream].open = false;
  --open_streams_;
}

void Recorder::Add(uint32_t stream, std::unique_ptr<v1::Op> op, Operands operands, Results results,
                   const LoopReports& loops) {
  const size_t bytes = op->ByteSizeLong();
  const Lock lock = LockWithRoom(stream);
  Draft& draft = DraftThatReads(stream, std::move(operands));
  v1::Batch& batch = draft.exchange->batch();
  if (!loops.empty()) {
    batch.set_progress(true);
    draft.exchange->loops[batch.ops_size()] = loops;
  }
  batch.mutable_ops()->AddAllocated(op.release());
  draft.bytes += bytes;
  Define(draft, results);
}

void Recorder::Add(uint32_t stream, std::unique_ptr<v1::Program> program, Operands uses,
                   const std::shared_ptr<Value>& result) {
  const size_t bytes = program->ByteSizeLong();
  const Lock lock = LockWithRoom(stream);
  Draft& draft = DraftThatReads(stream, std::move(uses));
  draft.exchange->batch().mutable_programs()->AddAllocated(program.release());
  draft.bytes += bytes;
  Define(draft, {&result, 1});
}

void Recorder::Add(uint32_t stream, std::unique_ptr<v1::Input> input,
                   const std::shared_ptr<Value>& result) {
  const Lock lock = LockWithRoom(stream);
  Draft& draft = DraftOf(stream);
  draft.bytes += input->ByteSizeLong();
  draft.exchange->batch().mutable_inputs()->AddAllocated(input.release());
  Define(draft, {&result, 1});
}

void Recorder::AddUpload(uint32_t stream, Value& result) {
  result.origin = std::make_shared<Origin>(stream, /*sent=*/true);
  const Lock lock = LockOpen();
  CheckHandleLimit();
  // That work can run meanwhile, and what it releases may be the room that the upload needs.
  SendIfAny(stream);
}

Frontier Recorder::Flush(uint32_t stream) {
  const Lock lock(mutex_);
  SendIfAny(stream);
  return lanes_[stream].sent;
}

Frontier Recorder::FlushAll() {
  const Lock lock(mutex_);
  SendAll();
  Frontier all;
  for (const Lane& lane : lanes_) all.Add(lane.sent);
  return all;
}

Recorder::Receipt Recorder::Ask(const Question& question) {
  const uint32_t stream = question.stream;
  const v1::Limits& limits = link_.limits();
  std::span<const Value* const> rest = question.values;
  const Lock lock = LockOpen();
  const Lane& lane = lanes_[stream];
  const auto unsent = [](const Value* value) { return !value->origin->sent; };
  const bool with_draft = lane.draft && (question.own || std::ranges::any_of(rest, unsent));

  if (!with_draft) {
    Frontier needed = question.own ? lane.sent : Frontier();
    for (const Value* value : rest) needed.Add(value->origin->frontier);
    const bool behind_other_work = !needed.Includes(lane.sent) && !Answered(lane.sent);
    const bool too_large = question.want == Want::kElements && rest.size() == 1 &&
                           !rest[0]->known_type().has_unknown_side() &&
                           rest[0]->known_type().nbytes() > limits.max_fetch_bytes();
    if (behind_other_work || too_large || !HasRoom(stream)) return {std::move(needed)};
  }

  Receipt receipt;
  do {
    const auto part = rest.first(std::min<size_t>(rest.size(), limits.max_outputs_per_batch()));
    rest = rest.subspan(part.size());
    const bool rides = with_draft && lane.draft;
    const auto& exchange =
        receipt.exchanges.emplace_back(rides ? lane.draft->exchange : std::make_shared<Exchange>());
    v1::Batch& batch = exchange->batch();
    for (const Value* value : part) {
      question.want == Want::kElements ? batch.add_fetch(value->handle)
                                       : batch.add_describe(value->handle);
    }
    rides ? SendDraft(stream, question.attended) : Send(stream, exchange, question.attended);
  } while (!rest.empty());
  receipt.wait_for = lane.sent;
  return receipt;
}

Frontier Recorder::Prepare(uint32_t stream, const Operands& operands) {
  const Lock lock = LockOpen();
  SendIfAny(stream);
  Frontier follows = lanes_[stream].sent;
  Follow(stream, operands, follows);
  return follows;
}

Frontier Recorder::Submit(uint32_t stream, const std::shared_ptr<Exchange>& exchange,
                          const Operands& operands) {
  const Frontier follows = Prepare(stream, operands);
  exchange->hand_built = true;
  const Lock lock = LockOpen();
  lanes_[stream].sent.Add(follows);
  Send(stream, exchange, true);
  return lanes_[stream].sent;
}

Frontier Recorder::Peek(uint32_t stream, v1::Batch& batch) {
  const Lock lock = LockOpen();
  const Lane& lane = lanes_[stream];
  Frontier follows = lane.sent;
  if (!lane.draft) return follows;
  batch = lane.draft->exchange->batch();
  std::map<uint64_t, int64_t> mentions;
  for (const auto& value : lane.draft->named) {
    if (++mentions[value->handle] == value.use_count()) batch.add_release(value->handle);
  }
  follows.Add(lane.draft->origin().frontier);
  return follows;
}

Recorder::Lock Recorder::LockOpen() {
  Lock lock(mutex_);
  link_.fate.Check();
  return lock;
}

// A full batch is sent before the next op, not after the last, so that it takes along the releases
// of that op's operands.
Recorder::Lock Recorder::LockWithRoom(uint32_t stream) {
  const size_t max_ops = std::min<size_t>(kFlushOps, link_.limits().max_ops_per_batch());
  while (true) {
    Lock lock = LockOpen();
    CheckHandleLimit();
    const std::optional<Draft>& draft = lanes_[stream].draft;
    if (draft && draft->bytes < kFlushBytes) {
      const v1::Batch& batch = draft->exchange->batch();
      const int most = std::max({batch.ops_size(), batch.inputs_size(), batch.programs_size()});
      if (std::cmp_less(most, max_ops)) return lock;
    }
    const size_t limit = draft ? kMaxUnanswered : MaxUnanswered();
    if (pipeline_.unanswered(stream) >= limit) {
      lock.unlock();
      ++link_.round_trips;
      pipeline_.AwaitFewerThan(limit, stream, link_.DeadlineFor());
    } else if (draft) {
      SendDraft(stream);
    } else {
      return lock;
    }
  }
}

size_t Recorder::MaxUnanswered() const {
  return open_streams_ > 1 ? kMaxUnanswered : kMaxUnansweredAlone;
}

bool Recorder::HasRoom(uint32_t stream) const {
  return pipeline_.unanswered(stream) + (lanes_[stream].draft ? 1 : 0) < MaxUnanswered();
}

void Recorder::CheckHandleLimit() {
  const uint64_t limit = link_.limits().max_handles_per_session();
  if (handles_.live() > limit) SendAll();
  if (handles_.live() > limit) ThrowExhausted("a session may hold {} tensors at a time", limit);
}

void Recorder::Follow(uint32_t stream, const Operands& operands, Frontier& follows) {
  for (const auto& operand : operands) {
    const Origin& origin = *operand->origin;
    if (origin.stream == stream) continue;
    if (!origin.sent) SendDraft(origin.stream);
    follows.Add(origin.frontier);
  }
}

Recorder::Draft& Recorder::DraftOf(uint32_t stream) {
  std::optional<Draft>& draft = lanes_[stream].draft;
  if (!draft) draft.emplace(Draft()).exchange->origin = std::make_shared<Origin>(stream);
  return *draft;
}

Recorder::Draft& Recorder::DraftThatReads(uint32_t stream, Operands operands) {
  Draft& draft = DraftOf(stream);
  Follow(stream, operands, draft.origin().frontier);
  std::ranges::move(operands, std::back_inserter(draft.named));
  return draft;
}

void Recorder::Define(Draft& draft, Results results) {
  for (const auto& result : results) {
    result->origin = draft.exchange->origin;
    draft.named.push_back(result);
  }
}

void Recorder::SendDraft(uint32_t stream, bool attended) {
  Lane& lane = lanes_[stream];
  Draft draft = *std::exchange(lane.draft, std::nullopt);
  // Releases what only the draft held, in time for it to take those releases along.
  draft.named.clear();
  lane.sent.Add(draft.origin().frontier);
  Send(stream, draft.exchange, attended);
  draft.origin().frontier = lane.sent;
  draft.origin().sent = true;
}

void Recorder::SendIfAny(uint32_t stream) {
  if (lanes_[stream].draft) {
    SendDraft(stream);
  } else if (handles_.any_released() && HasRoom(stream)) {
    SendReleases(stream);
  }
}

void Recorder::SendAll() {
  for (uint32_t stream = 0; stream < lanes_.size(); ++stream) {
    if (lanes_[stream].draft) SendDraft(stream);
  }
  if (handles_.any_released()) SendReleases(kDefaultStream);
}

void Recorder::SendReleases(uint32_t stream) { Send(stream, std::make_shared<Exchange>(), false); }

void Recorder::Send(uint32_t stream, const std::shared_ptr<Exchange>& exchange, bool attended) {
  v1::Batch& batch = exchange->batch();
  batch.set_stream(stream);
  batch.set_unoptimized(link_.options.unoptimized);
  if (!exchange->hand_built) {
    handles_.MoveReleasesTo(batch);
    releases_waiting_ = false;
  }
  lanes_[stream].sent.Add(stream, pipeline_.Send(exchange, attended));
}

void Recorder::OnAnswer(const Exchange& exchange) {
  if (exchange.origin != nullptr) {
    exchange.origin->had_failure =
        exchange.response.has_refusal() || exchange.response.result().failures_size() > 0;
  }
  const auto lose = [&](const v1::Error& error) {
    lost_work_.Add(exchange.stream(), exchange.sequence(), FromWire(error));
  };
  for (const v1::Failure& failure : exchange.response.result().failures()) {
    if (failure.update_lost()) lose(failure.error());
  }
  if (exchange.response.has_refusal() && !exchange.hand_built) {
    lose(exchange.response.refusal());
    handles_.TakeBackReleases(exchange.request.batch());
  }
}

// Gives memory back when the program has gone quiet, on a stream with nothing to wait behind.
// Drafts stay, since sending one early would keep its ops from fusing with those to come.
void Recorder::OnTick() {
  const Lock lock(mutex_);
  const bool released = handles_.any_released();
  if (!std::exchange(releases_waiting_, released) || !released) return;
  for (uint32_t stream = 0; stream < lanes_.size(); ++stream) {
    if (pipeline_.unanswered(stream) == 0) return SendReleases(stream);
  }
}

}  // namespace tensord::client
