// tensorctl's commands. Each prints to standard output, or throws.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "tensord/daemon.h"
#include "tensord/session.h"

namespace tensord::cli {

// A mistake in the command line or in BATCH.json.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Options {
  ConnectOptions connect;
  bool json = false;
};

struct BatchOptions {
  std::string path;
  // As typed after --in and --out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  SessionOptions session;
  bool graphviz = false;
};

struct NameOptions {
  std::string name;
  std::string owner;
  // Each is FILE or FILE:KEY.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  PublishOptions publish;
};

struct InitOptions {
  std::string directory;
  // That other machines know the daemon by.
  std::vector<std::string> hosts;
};

struct TopOptions {
  double interval_seconds = 1;
  // 0 for once, or on a terminal until it is interrupted.
  int64_t count = 0;
};

void ShowInfo(const Options& options);
// All of them, if the name is empty.
void ShowOps(const Options& options, const std::string& name);
void ShowStats(const Options& options);
// Throws kUnavailable unless the daemon takes work.
void CheckHealth(const Options& options);
// Needs no daemon, and replaces no file.
void Init(const Options& options, const InitOptions& init);
// Needs no daemon. With a path, the token goes to that new file and is not printed.
void MakeToken(const Options& options, const std::string& path);

void ShowTop(const Options& options, const TopOptions& top);
void ShowSessions(const Options& options);
void KillSession(const Options& options, uint64_t number);

void Explain(const Options& options, const BatchOptions& batch);
void Run(const Options& options, const BatchOptions& batch);

void ListNames(const Options& options);
void PutName(const Options& options, const SessionOptions& settings, const NameOptions& named);
void GetName(const Options& options, const SessionOptions& settings, const NameOptions& named);
void CallName(const Options& options, const SessionOptions& settings, const NameOptions& named);
void RemoveName(const Options& options, const std::string& name);

}  // namespace tensord::cli
