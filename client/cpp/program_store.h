#pragma once

#include <map>
#include <mutex>
#include <string>

#include "client/cpp/recorder.h"
#include "tensord/types.h"

namespace tensord::client {

class Core;

// Defines a session's programs. It holds the recent ones, so that a function that is traced anew
// finds its program, and the daemon its plan. Thread-safe.
class ProgramStore {
 public:
  explicit ProgramStore(Core& core) : core_(core) {}

  // `message` has no handle yet, and `uses` are the programs that it names.
  Program Store(v1::Program message, Recorder::Operands uses);
  // Lets go of them, and so of their hold on the session.
  void Clear();

 private:
  Core& core_;

  std::mutex mutex_;
  // By serialized message.
  std::map<std::string, Program> recent_;
  size_t recent_bytes_ = 0;
};

}  // namespace tensord::client
