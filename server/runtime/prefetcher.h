#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "server/oracle/oracle.h"
#include "server/oracle/thrift.h"
#include "server/runtime/account.h"
#include "server/runtime/handles.h"

namespace tensord::runtime {

// Puts the memory oracle to work for one session. Requests only append to a journal. Another thread
// feeds that to the oracle and loads what it advises. Thread-safe.
class Prefetcher {
 public:
  // The buffer of a live handle whose tensor is complete, or null.
  using Lookup = std::function<std::shared_ptr<Buffer>(Handle)>;

  Prefetcher(std::unique_ptr<oracle::Predictor> predictor, Account& account, Lookup lookup);

  // A batch that the table has committed, and that is queued `behind` another's end. If this
  // returns true, have a Poller call Poll.
  [[nodiscard]] bool Record(const Batch& batch, const Scope& scope, const kernels::Fence& behind);
  // A handle that an upload has made or ended. The result is as above.
  [[nodiscard]] bool Record(oracle::Event event);

  // False once it need not be called again.
  bool Poll();
  // Catches up with the journal, counters and prefetches included. Once it returns, no buffer that
  // has lost its handle is held here.
  oracle::Outlook Consult();

 private:
  struct Journal {
    // Where a batch starts that had to queue. What follows from it is not wanted before its turn,
    // and would only push out what the batches ahead of it need.
    struct Hold {
      size_t position;
      kernels::Fence until;
    };

    std::vector<oracle::Event> events;
    std::vector<Hold> holds;
  };

  // Tensors to load once a fence has passed.
  struct Errand {
    kernels::Fence after;
    std::vector<Handle> advice;
    // Thrift is asked once, however often the errand pauses.
    bool allowed = false;
  };

  bool HasSpilled();
  // With the journal's lock held.
  bool StartsPolling();
  // The rest want the lock of the analysis.
  bool CatchUp();
  void TakeJournal();
  void Digest(std::span<const oracle::Event> events, kernels::Fence after);
  void RunErrand();
  Pause Prefetch(std::span<const Handle> advice);

  Account& account_;
  const Lookup lookup_;

  // A request touches these alone.
  alignas(64) std::mutex journal_mutex_;
  Journal journal_;
  bool polled_ = false;
  std::atomic<bool> has_spilled_ = false;
  // Spares an idle poll the lock, which a request would then have to fetch from another core.
  std::atomic<bool> has_news_ = false;

  alignas(64) std::mutex analysis_mutex_;
  // The two journals trade places, so that a request neither allocates nor touches a fresh page.
  Journal taken_;
  oracle::Oracle oracle_;
  oracle::Thrift thrift_;
  Clock::time_point last_news_;
  // A later one that is due outdates the earlier.
  std::vector<Errand> errands_;
};

}  // namespace tensord::runtime
