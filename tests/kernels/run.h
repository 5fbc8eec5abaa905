// Runs a job on a device, with seeded data.
#pragma once

#include <string>
#include <vector>

#include "kernels/device.h"
#include "tests/kernels/job.h"

namespace tensord::test {

struct Outcome {
  // All of the output's buffer, with whatever the kernel should have left alone.
  Bytes output;
  std::vector<int64_t> error_slots;
};

// Every device gets the same data. It compiles each kernel and variant once.
class Runner {
 public:
  explicit Runner(std::unique_ptr<kernels::Device> device) : device_(std::move(device)) {}

  kernels::Device& device() const { return *device_; }
  absl::StatusOr<Outcome> Run(const Job& job);

 private:
  std::unique_ptr<kernels::Device> device_;
  std::map<std::string, std::unique_ptr<kernels::Program>> programs_;
};

}  // namespace tensord::test
