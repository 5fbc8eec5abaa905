// Hard circuits, and their JSON format.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "client/cpp/files/format.h"
#include "client/cpp/files/json.h"
#include "client/cpp/logic/common.h"
#include "client/cpp/logic/rules.h"
#include "tensord/logic.h"

namespace tensord::logic {
namespace {

using client::Reject;
using nlohmann::json;

constexpr uint64_t kMaxCircuitFileBytes = 100'000'000;

// As `run_circuit` takes them.
Shape FlatGates(const std::vector<Circuit::Gate>& gates) {
  Shape numbers;
  numbers.reserve(3 * gates.size());
  for (const auto [function, a, b] : gates) numbers.insert(numbers.end(), {function, a, b});
  return numbers;
}

// JSON has one kind of number, so 7.0 is 7.
bool IsWhole(const json& value) {
  if (!value.is_number()) return false;
  const auto number = value.get<double>();
  return number == std::trunc(number) && std::abs(number) < 0x1p63;
}

bool IsBoolean(const json& value) { return value.is_boolean(); }
bool IsList(const json& value) { return value.is_array(); }

bool IsGate(const json& value) {
  return value.is_array() && value.size() == 3 && std::all_of(value.begin(), value.end(), IsWhole);
}

const json& Field(const json& object, const char* key, bool (*fits)(const json&),
                  const char* what) {
  const auto found = object.find(key);
  if (found == object.end()) Reject(ErrorKind::kFile, R"(needs "{}", {})", key, what);
  if (!fits(*found)) {
    Reject(ErrorKind::kFile, R"("{}" must be {}, but is {})", key, what, client::Show(*found));
  }
  return *found;
}

Circuit ParseCircuit(std::string_view text) {
  const json object = client::ParseJson(text);
  if (!object.is_object()) {
    Reject(ErrorKind::kFile, "must hold a JSON object, not {}", client::Show(object));
  }
  const auto channels = Field(object, "channels", IsWhole, "an integer").get<int64_t>();
  const bool periodic = Field(object, "periodic", IsBoolean, "true or false").get<bool>();
  std::vector<int64_t> outputs;
  for (const json& signal : Field(object, "outputs", IsList, "a list of signals")) {
    if (!IsWhole(signal)) {
      Reject(ErrorKind::kFile, "output {} must be an integer, but is {}", outputs.size(),
             client::Show(signal));
    }
    outputs.push_back(signal.get<int64_t>());
  }
  std::vector<Circuit::Gate> gates;
  for (const json& gate : Field(object, "gates", IsList, "a list of gates")) {
    if (!IsGate(gate)) {
      Reject(ErrorKind::kFile, "gate {} must be three integers, [function, a, b], but is {}",
             gates.size(), client::Show(gate));
    }
    gates.push_back({gate[0].get<int64_t>(), gate[1].get<int64_t>(), gate[2].get<int64_t>()});
  }
  return {channels, std::move(gates), std::move(outputs), periodic};
}

}  // namespace

Circuit::Circuit(int64_t channels, std::vector<Gate> gates, std::vector<int64_t> outputs,
                 bool periodic)
    : gates_(std::move(gates)), outputs_(std::move(outputs)), periodic_(periodic) {
  if (client::RequirePositive("channels", channels) != std::ssize(outputs_)) {
    Reject(ErrorKind::kValue, "there are {} channels, so outputs needs as many signals, not {}",
           channels, outputs_.size());
  }
  if (const auto flaw = client::FindCircuitFlaw(FlatGates(gates_), outputs_)) {
    Reject(ErrorKind::kValue, "{}", *flaw);
  }
}

Circuit Circuit::FromJson(std::string_view text) {
  try {
    return ParseCircuit(text);
  } catch (const Error& error) {
    Reject(ErrorKind::kFile, "the circuit's text: {}", error.what());
  }
}

std::string Circuit::ToJson() const {
  std::vector<std::string> rows;
  rows.reserve(gates_.size());
  for (const auto [function, a, b] : gates_) rows.push_back(ToString(Shape{function, a, b}));
  return fmt::format(R"({{"channels":{},"periodic":{},"outputs":{},"gates":[{}]}})", channels(),
                     periodic_, ToString(outputs_), fmt::join(rows, ","));
}

Circuit Circuit::Load(const std::filesystem::path& path) {
  return client::InFile(path, [&] {
    client::InputFile file(path);
    if (file.size() > kMaxCircuitFileBytes) {
      Reject(ErrorKind::kFile, "has {} bytes; the limit for a circuit is {}", file.size(),
             kMaxCircuitFileBytes);
    }
    return ParseCircuit(file.ReadText(0, file.size()));
  });
}

void Circuit::Save(const std::filesystem::path& path) const {
  const std::string text = ToJson() + "\n";
  const std::span<const std::byte> parts[] = {std::as_bytes(std::span(text))};
  StagedFile(path, parts).Commit();
}

Tensor Circuit::Run(Tensor state, int64_t steps, const CircuitRunOptions& options) const {
  return RunCircuit(std::move(state), outputs_,
                    {.gates = FlatGates(gates_),
                     .periodic = periodic_,
                     .steps = steps,
                     .rate = options.rate,
                     .seed = client::SeedOfRun(options.rate, options.seed)});
}

void Circuit::Gate::Visit(TreeVisitor& visit) {
  visit("function", function);
  visit("a", a);
  visit("b", b);
}

void Circuit::Visit(TreeVisitor& visit) {
  visit("gates", gates_);
  visit("outputs", outputs_);
  visit("periodic", periodic_);
}

}  // namespace tensord::logic
