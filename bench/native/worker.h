// The C++ side of the protocol that bench/job.py describes.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tensord/array.h"

namespace tensord::bench {

using Inputs = std::vector<Array>;

struct Job {
  // Before each call of `run`, and not timed.
  std::function<void()> reset = [] {};
  std::function<void()> run;
  // What the last call made. Asked for at most once a call.
  std::function<Array()> result;
  // How many times `run` does the work.
  int calls = 1;
};

// Sets up a job and hands it to `serve`, which returns once the driver has had enough.
using Serve = std::function<void(const Job&)>;
using Case = std::function<void(const Inputs&, const Serve& serve)>;

int WorkerMain(int argc, char** argv, const std::map<std::string, Case>& cases);

template <Element T>
Array ToArray(T value) {
  return Array(std::span(&value, 1), {});
}

}  // namespace tensord::bench
