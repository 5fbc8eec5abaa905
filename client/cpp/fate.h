#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "tensord/error.h"

namespace grpc {
class ClientContext;
}

namespace tensord::client {

// The error that ended a session, once one has. Thread-safe, and takes no lock but its own.
class Fate {
 public:
  // While it lives, the session's end cancels the call.
  class Watch {
   public:
    Watch(Fate& fate, grpc::ClientContext& call);
    Watch(const Watch&) = delete;
    ~Watch();

   private:
    Fate& fate_;
    grpc::ClientContext& call_;
  };

  // Only the first error counts. Cancels the calls under way.
  void Seal(const Error& error);
  // The same, but lets them finish.
  void SealGently(const Error& error);
  // Seals with an error of a kind that ends a session. Returns what to throw: the session's end if
  // it has come, since that is the cause of whatever follows.
  Error Judge(const Error& error);

  bool sealed() const { return sealed_; }
  // Throws if sealed.
  void Check() const;

 private:
  std::mutex mutex_;
  std::vector<grpc::ClientContext*> calls_;
  // Written once, before the flag.
  std::optional<Error> error_;
  std::atomic<bool> sealed_ = false;
};

}  // namespace tensord::client
