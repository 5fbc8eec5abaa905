#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "client/cpp/handles.h"
#include "client/cpp/link.h"
#include "client/cpp/lost_work.h"
#include "client/cpp/pipeline.h"
#include "client/cpp/value.h"

namespace tensord::client {

inline constexpr uint32_t kDefaultStream = 0;

// Gathers a batch for each of a session's streams, and sends them in an order that keeps the
// program's meaning. A batch leaves before any other stream records a use of what it makes. And it
// holds each value that it names, so no release can overtake it.
//
// Thread-safe. No method waits on the daemon while it holds the mutex.
class Recorder {
 public:
  using Operands = std::vector<std::shared_ptr<const Value>>;
  using Results = std::span<const std::shared_ptr<Value>>;

  // What is wanted of some values.
  enum class Want { kStatus, kElements };
  struct Question {
    // Their origins are all on this stream.
    uint32_t stream;
    std::vector<const Value*> values = {};
    Want want;
    // Whether it is the asker's stream, whose work it then waits for.
    bool own;
    // Whether the asker is about to wait.
    bool attended;
  };
  struct Receipt {
    Frontier wait_for;
    // Their outputs answer the question. With none, a Download call for each value must.
    std::vector<std::shared_ptr<Exchange>> exchanges = {};
  };

  Recorder(Link& link, Handles& handles);

  // Seals the fate. Drops what is recorded, and with it those values' hold on the session.
  void Close();

  // Takes a free number, if it can one that nothing is left on: here, or by `quiet`'s account.
  uint32_t OpenStream(const std::function<bool(uint32_t)>& quiet);
  void CloseStream(uint32_t stream);

  // These set the origins of what they define. They wait if the stream is too far ahead.
  void Add(uint32_t stream, std::unique_ptr<v1::Op> op, Operands operands, Results results,
           const LoopReports& loops);
  void Add(uint32_t stream, std::unique_ptr<v1::Program> program, Operands uses,
           const std::shared_ptr<Value>& result);
  void Add(uint32_t stream, std::unique_ptr<v1::Input> input, const std::shared_ptr<Value>& result);
  // For a value that an Upload call is about to define.
  void AddUpload(uint32_t stream, Value& result);

  // These send what is recorded and released, and return the batches to wait for. They do not throw
  // for a session that has ended.
  Frontier Flush(uint32_t stream);
  Frontier FlushAll();

  Receipt Ask(const Question& question);
  // Flushes the stream, and returns what a batch on it that reads `operands` would follow.
  Frontier Prepare(uint32_t stream, const Operands& operands);
  // The same, and sends a batch that was built by hand.
  Frontier Submit(uint32_t stream, const std::shared_ptr<Exchange>& exchange,
                  const Operands& operands);
  // Copies what the stream would send now, and returns what that would follow.
  Frontier Peek(uint32_t stream, v1::Batch& batch);

  bool Answered(const Frontier& batches) const { return pipeline_.Answered(batches); }
  void Await(const Frontier& batches, Deadline deadline, const OnLoop& on_loop = {}) {
    pipeline_.Await(batches, deadline, on_loop);
  }
  // Those of all that is recorded.
  void CancelLoops() { pipeline_.CancelLoops(FlushAll()); }
  // Throws, once, for an update that was lost in these batches.
  void ReportLostWork(const Frontier& batches) { lost_work_.Report(batches); }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // What a stream has recorded and not sent.
  struct Draft {
    Origin& origin() const { return *exchange->origin; }

    std::shared_ptr<Exchange> exchange = std::make_shared<Exchange>();
    Operands named = {};
    size_t bytes = 0;
  };
  struct Lane {
    bool open = false;
    std::optional<Draft> draft;
    // What it has sent, and all that those batches follow.
    Frontier sent;
  };

  Lock LockOpen();
  // Locks, once the stream may record one more op, input or program.
  Lock LockWithRoom(uint32_t stream);

  // These need the mutex.
  size_t MaxUnanswered() const;
  // For a batch beside the stream's draft.
  bool HasRoom(uint32_t stream) const;
  void CheckHandleLimit();
  // Sends any other stream's draft that makes an operand, and adds the makers to `follows`.
  void Follow(uint32_t stream, const Operands& operands, Frontier& follows);
  Draft& DraftOf(uint32_t stream);
  // The stream's draft, which holds and follows the operands from now on.
  Draft& DraftThatReads(uint32_t stream, Operands operands);
  static void Define(Draft& draft, Results results);
  void SendDraft(uint32_t stream, bool attended = false);
  void SendIfAny(uint32_t stream);
  void SendAll();
  // In a batch of their own, even if there are none.
  void SendReleases(uint32_t stream);
  // Takes the releases along, unless the batch was built by hand.
  void Send(uint32_t stream, const std::shared_ptr<Exchange>& exchange, bool attended);

  void OnAnswer(const Exchange& exchange);
  void OnTick();

  Link& link_;
  Handles& handles_;
  LostWork lost_work_;

  std::mutex mutex_;
  // By stream number.
  std::vector<Lane> lanes_;
  size_t open_streams_ = 1;
  // Whether the last tick saw releases, and no batch has left since.
  bool releases_waiting_ = false;

  // Last, since its thread uses the rest.
  Pipeline pipeline_;
};

}  // namespace tensord::client
