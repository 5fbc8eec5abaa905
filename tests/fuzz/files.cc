// Every reader of a file. Each may fail only in the way that it promises.
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

#include "client/cli/commands.h"
#include "client/cli/script.h"
#include "client/cpp/config.h"
#include "kernels/ir/check.h"
#include "server/app/config.h"
#include "server/names/state_file.h"
#include "server/oracle/lstm.h"
#include "tensord/error.h"
#include "tensord/files.h"
#include "tensord/grid.h"
#include "tensord/logic.h"
#include "tests/fuzz/targets.h"

namespace tensord::fuzz {
namespace {

using Seeds = std::vector<std::string>;
using namespace std::string_literals;

// The path of a file that holds the input, until the next call.
std::string AsFile(const std::string& input) {
  static const int kFile = memfd_create("input", 0);
  TENSORD_CHECK(ftruncate(kFile, 0) == 0 &&
                pwrite(kFile, input.data(), input.size(), 0) == std::ssize(input));
  return fmt::format("/proc/self/fd/{}", kFile);
}

template <typename Exception = Error>
bool Accepts(auto read) {
  try {
    read();
    return true;
  } catch (const Exception&) {
    return false;
  }
}

std::string Safetensors(const std::string& header, size_t data_bytes) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header +
         std::string(data_bytes, '\1');
}

std::string Npy(const std::string& header, size_t data_bytes) {
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header +
         std::string(data_bytes, '\1');
}

Seeds NpySeeds() {
  return {Npy("{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }\n", 24),
          Npy("{'descr': '>c16', 'fortran_order': True, 'shape': (1, 2), }\n", 32)};
}

Seeds SafetensorsSeeds() {
  return {Safetensors(
      R"({"__metadata__":{"a":"b"},"x":{"dtype":"BF16","shape":[2,3],"data_offsets":[0,12]},)"
      R"("y":{"dtype":"BOOL","shape":[],"data_offsets":[12,13]}})",
      13)};
}

bool ReadTensors(const std::string& input) {
  return Accepts([&] {
    TensorFile file(AsFile(input));
    for (const std::string& name : file.names()) file.Read(name);
  });
}

Seeds PredictorSeeds() {
  std::string header;
  int end = 0;
  const auto add = [&](const char* name, int rows, int columns) {
    const int start = std::exchange(end, end + 4 * rows * std::max(columns, 1));
    header += fmt::format(R"("{}":{{"dtype":"F32","shape":[{}{}],"data_offsets":[{},{}]}},)", name,
                          rows, columns > 0 ? fmt::format(",{}", columns) : "", start, end);
  };
  add("lstm.weight_ih_l0", 4, 47);
  add("lstm.weight_hh_l0", 4, 1);
  add("lstm.bias_ih_l0", 4, 0);
  add("lstm.bias_hh_l0", 4, 0);
  add("head.weight", 28, 1);
  add("head.bias", 28, 0);
  return {Safetensors("{" + header + R"("__metadata__":{"tensord.predictor":"1"}})", end)};
}

bool ReadPredictor(const std::string& input) { return oracle::LoadLstm(AsFile(input)).ok(); }

Seeds StateFileSeeds() {
  const std::vector<ir::TensorType> types = {{ir::DType::kInt16, {2, 2}}};
  Seeds seeds;
  for (const std::optional<int64_t> program_bytes :
       {std::optional<int64_t>(), std::optional<int64_t>(3)}) {
    const names::StateFileLayout layout({"name", 1}, types, program_bytes);
    const std::string rest = layout.header + std::string(8 + program_bytes.value_or(0), '\1');
    seeds.push_back(layout.start + names::Sha256().Add(names::BytesOf(rest)).Finish() + rest);
  }
  return seeds;
}

bool ReadState(const std::string& input) {
  return names::ReadStateFile(names::BytesOf(input)).ok();
}

Seeds DaemonConfigSeeds() {
  return {fmt::format(R"(listen = "[::1]:7447"
device = ["cpu", "cuda:1"]
host-memory = "1.5GiB"
lease = "1h30m"
threads = 2
placement-costs = "gpu-launch=3us,bus-bandwidth=2e10"
[tenants.alice]
tokens = ["sha256:{}"]
weight = 2
)",
                      std::string(64, 'a'))};
}

bool ReadDaemonConfig(const std::string& input) {
  return app::ReloadConfig({.path = AsFile(input)}).ok();
}

Seeds ClientConfigSeeds() {
  return {
      "address = \"localhost:7447\"\ndevice = \"cuda\"\ndtype = \"float64\"\nca = \"~/ca.pem\"\n"};
}

bool ReadClientConfig(const std::string& input) {
  setenv("TENSORD_CLIENT_CONFIG", AsFile(input).c_str(), 1);
  return Accepts(client::Config::Load);
}

Seeds TaskSeeds() {
  const std::string task =
      R"({"train": [{"input": [[1, 2], [3, 4]], "output": [[0]]}], "test": [{"input": [[9]]}]})";
  return {task, R"({"a": )" + task + "}"};
}

bool ReadTasks(const std::string& input) {
  return Accepts([&] { grid::LoadTasks(AsFile(input)); });
}

Seeds CircuitSeeds() {
  return {R"({"channels": 1, "periodic": true, "outputs": [10], "gates": [[6, 1, 7], [1, 9, 4]]})"};
}

bool ReadCircuit(const std::string& input) {
  return Accepts([&] { logic::Circuit::Load(AsFile(input)); });
}

Seeds ScriptSeeds() {
  return {
      R"({"programs": [{"name": "f", "params": ["a"], "ops": [{"op": "cos", "args": ["a"], "out": "b"}], "results": ["b"]}],
  // A comment.
  "ops": [{"op": "add", "args": ["x", {"real": 1, "imag": -2}, "nan"], "device": "cpu", "out": ["y"]},
          {"op": "sum", "args": ["y"], "attrs": {"axis": [0], "dtype": "int8", "keepdims": null}, "out": "z"}]})"};
}

bool ReadScript(const std::string& input) {
  return Accepts<cli::UsageError>([&] { cli::Script::Read(AsFile(input)).CheckNames({"x"}, {}); });
}

constexpr Target kFileTargets[] = {
    {"npy", NpySeeds, ReadTensors},
    {"safetensors", SafetensorsSeeds, ReadTensors},
    {"predictor", PredictorSeeds, ReadPredictor},
    {"state-file", StateFileSeeds, ReadState},
    {"daemon-config", DaemonConfigSeeds, ReadDaemonConfig},
    {"client-config", ClientConfigSeeds, ReadClientConfig},
    {"tasks", TaskSeeds, ReadTasks},
    {"circuit", CircuitSeeds, ReadCircuit},
    {"batch-json", ScriptSeeds, ReadScript},
};

}  // namespace

std::span<const Target> FileTargets() { return kFileTargets; }

}  // namespace tensord::fuzz
