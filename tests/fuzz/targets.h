// The fuzz targets. Each takes any bytes, and stops the process if it finds a fault.
#pragma once

#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tensord::fuzz {

struct Target {
  std::string_view name;
  // Good inputs, to start from.
  std::vector<std::string> (*seeds)();
  // Whether the input was accepted.
  bool (*run)(const std::string& input);
  // Null where changing bytes will do.
  std::string (*mutate)(const std::string& input, std::mt19937_64& random) = nullptr;
};

std::span<const Target> BatchTargets();
std::span<const Target> FileTargets();

inline std::vector<Target> AllTargets() {
  std::vector<Target> targets(BatchTargets().begin(), BatchTargets().end());
  targets.insert(targets.end(), FileTargets().begin(), FileTargets().end());
  return targets;
}

// Changes a few fields of a serialized Batch.
std::string MutateBatch(const std::string& input, std::mt19937_64& random);

}  // namespace tensord::fuzz
