#include "bench/native/worker.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>
#include <iostream>
#include <stdexcept>

#include "tensord/files.h"

namespace tensord::bench {
namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::vector<double> TimeCalls(const Job& job, double budget_seconds) {
  std::vector<double> times;
  const Clock::time_point begin = Clock::now();
  do {
    job.reset();
    const Clock::time_point start = Clock::now();
    job.run();
    times.push_back(SecondsSince(start) / job.calls);
  } while (SecondsSince(begin) < budget_seconds);
  return times;
}

}  // namespace

int WorkerMain(int argc, char** argv, const std::map<std::string, Case>& cases) try {
  if (argc < 3 || !cases.contains(argv[1])) {
    throw std::invalid_argument("run this through `python -m bench`");
  }
  Inputs inputs;
  for (const char* path : std::span(argv + 3, argv + argc)) inputs.push_back(Load(path));
  cases.at(argv[1])(inputs, [argv](const Job& job) {
    for (std::string line; std::getline(std::cin, line);) {
      if (line == "save") {
        SaveNpy(argv[2], job.result());
        std::cout << "saved" << std::endl;
      } else {
        const std::vector<double> times = TimeCalls(job, std::stod(line));
        std::cout << fmt::format("{}", fmt::join(times, " ")) << std::endl;
      }
    }
  });
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}

}  // namespace tensord::bench
