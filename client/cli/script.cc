#include "client/cli/script.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <set>
#include <system_error>

#include "client/cli/commands.h"
#include "client/cpp/files/json.h"

namespace tensord::cli {
namespace {

using client::Show;
using nlohmann::json;

constexpr std::string_view kProgramAttributes[] = {"program", "body", "condition"};

template <typename... Args>
[[noreturn]] void Fail(fmt::format_string<Args...> format, Args&&... args) {
  throw UsageError(fmt::format(format, std::forward<Args>(args)...));
}

void CheckKeys(const json& object, std::initializer_list<std::string_view> known) {
  if (!object.is_object()) {
    Fail("expected an object with the keys {}, but got {}", fmt::join(known, ", "), Show(object));
  }
  for (const auto& entry : object.items()) {
    if (std::ranges::count(known, entry.key()) == 0) {
      Fail("unknown key {:?}; the keys here are {}", entry.key(), fmt::join(known, ", "));
    }
  }
}

std::optional<Scalar> ToReal(const json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_unsigned()) return value.get<uint64_t>();
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number_float()) return value.get<double>();
  // JSON has no numbers for these.
  if (value == "nan") return double{NAN};
  if (value == "inf") return double{INFINITY};
  if (value == "-inf") return double{-INFINITY};
  return std::nullopt;
}

std::optional<Scalar> ToScalar(const json& value) {
  if (!value.is_object()) return ToReal(value);
  CheckKeys(value, {"real", "imag"});
  const auto part = [&](const char* key) {
    const std::optional<Scalar> number = ToReal(value.value(key, json(0)));
    if (!number) Fail("{:?} must be a number, but is {}", key, Show(value[key]));
    return number->As<double>();
  };
  return std::complex(part("real"), part("imag"));
}

Attribute ToAttribute(const std::string& name, const json& value) {
  if (const std::optional<Scalar> scalar = ToScalar(value)) return *scalar;
  const auto is_integer = [](const json& each) { return each.is_number_integer(); };
  try {
    if (value.is_string() && name == "dtype") return ParseDType(value.get<std::string>());
    if (value.is_string()) return value.get<std::string>();
    if (value.is_array() && std::all_of(value.begin(), value.end(), is_integer)) {
      Shape list;
      for (const json& each : value) list.push_back(ToScalar(each)->As<int64_t>());
      return list;
    }
  } catch (const Error& error) {
    Fail("attribute {:?}: {}", name, error.what());
  }
  Fail("attribute {:?} must be a number, a boolean, a list of integers or a name, but is {}", name,
       Show(value));
}

// A key's value as a list: one item stands for itself, and null or absence for none.
json ListAt(const json& object, const char* key) {
  const json value = object.value(key, json());
  if (value.is_null()) return json::array();
  return value.is_array() ? value : json::array({value});
}

std::vector<std::string> NamesAt(const json& object, const char* key, bool may_repeat = false) {
  std::vector<std::string> names;
  for (const json& name : ListAt(object, key)) {
    if (!name.is_string() || ToScalar(name) || name.get<std::string>().empty()) {
      Fail("{:?} holds names, and {} cannot be one", key, Show(name));
    }
    if (!may_repeat && std::ranges::count(names, name.get<std::string>()) > 0) {
      Fail("{:?} has {} twice", key, Show(name));
    }
    names.push_back(name.get<std::string>());
  }
  return names;
}

Step ToStep(const json& object) {
  CheckKeys(object, {"op", "args", "attrs", "device", "out"});
  if (!object.value("op", json()).is_string()) Fail(R"(needs "op", the name of an op)");
  Step step = {.op = object["op"].get<std::string>()};

  for (const json& arg : ListAt(object, "args")) {
    if (const std::optional<Scalar> scalar = ToScalar(arg)) {
      step.args.emplace_back(*scalar);
    } else if (arg.is_string()) {
      step.args.emplace_back(arg.get<std::string>());
    } else {
      Fail(R"("args" holds names, numbers and booleans, but not {})", Show(arg));
    }
  }

  const json attrs = object.value("attrs", json());
  if (!attrs.is_object() && !attrs.is_null()) {
    Fail(R"("attrs" must be an object, but is {})", Show(attrs));
  }
  for (const auto& entry : attrs.items()) {
    if (entry.value().is_null()) continue;
    if (std::ranges::count(kProgramAttributes, entry.key()) == 0) {
      step.attrs.emplace(entry.key(), ToAttribute(entry.key(), entry.value()));
    } else if (entry.value().is_string()) {
      step.programs.emplace(entry.key(), entry.value().get<std::string>());
    } else {
      Fail("attribute {:?} must name a program, but is {}", entry.key(), Show(entry.value()));
    }
  }

  const json device = object.value("device", json());
  if (!device.is_string() && !device.is_null()) {
    Fail(R"("device" must be a name such as "cuda:0", but is {})", Show(device));
  }
  if (device.is_string()) step.device = device.get<std::string>();

  step.out = NamesAt(object, "out");
  if (step.out.empty()) Fail(R"(needs "out", a name for each result)");
  return step;
}

// The names of the programs that are defined so far.
using Known = std::set<std::string>;

std::vector<Step> ToSteps(const json& ops, const Known& known) {
  if (!ops.is_array()) Fail(R"(needs "ops", a list of ops)");
  std::vector<Step> steps;
  for (const json& op : ops) {
    try {
      Step step = ToStep(op);
      for (const auto& [attribute, name] : step.programs) {
        if (!known.contains(name)) Fail("no earlier program is named {:?}", name);
      }
      steps.push_back(std::move(step));
    } catch (const UsageError& error) {
      Fail("op {}: {}", steps.size(), error.what());
    }
  }
  return steps;
}

// Adds what the steps define, and returns the names that they read.
std::set<std::string> FollowNames(const std::vector<Step>& steps, std::set<std::string>& defined,
                                  std::string_view prefix, std::string_view source) {
  std::set<std::string> read;
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const auto& arg : steps[i].args) {
      const auto* name = std::get_if<std::string>(&arg);
      if (name == nullptr) continue;
      if (!defined.contains(*name)) {
        Fail("{}op {} ({}) reads {:?}, which no earlier op and no {} defines", prefix, i,
             steps[i].op, *name, source);
      }
      read.insert(*name);
    }
    defined.insert(steps[i].out.begin(), steps[i].out.end());
  }
  return read;
}

Definition ToDefinition(const json& object, const Known& known) {
  CheckKeys(object, {"name", "params", "ops", "results"});
  if (!object.value("name", json()).is_string()) Fail(R"(needs a "name")");
  Definition program = {object["name"].get<std::string>(), NamesAt(object, "params"),
                        ToSteps(object.value("ops", json::array()), known),
                        NamesAt(object, "results", /*may_repeat=*/true)};
  if (known.contains(program.name)) Fail("an earlier program is named {:?}", program.name);
  std::set<std::string> defined(program.params.begin(), program.params.end());
  FollowNames(program.steps, defined, "", "parameter");
  if (program.results.empty()) Fail(R"(needs "results", at least one name)");
  for (const std::string& name : program.results) {
    if (!defined.contains(name)) Fail(R"("results" has {:?}, which it does not define)", name);
  }
  return program;
}

Script ToScript(const std::string& path, const json& document) {
  CheckKeys(document, {"programs", "ops"});
  Script script = {.path = path};
  Known known;
  for (const json& program : ListAt(document, "programs")) {
    try {
      known.insert(script.programs.emplace_back(ToDefinition(program, known)).name);
    } catch (const UsageError& error) {
      Fail("program {}: {}", script.programs.size(), error.what());
    }
  }
  const json ops = document.value("ops", json());
  if (!ops.is_array() || ops.empty()) Fail(R"(needs "ops", a list of at least one op)");
  script.steps = ToSteps(ops, known);
  return script;
}

void AddSteps(const std::vector<Step>& steps, const Session& session,
              const std::map<std::string, Program>& programs, Batch& batch, Scope& scope) {
  for (const Step& step : steps) {
    std::vector<Batch::Argument> arguments;
    for (const auto& arg : step.args) {
      const auto* name = std::get_if<std::string>(&arg);
      arguments.push_back(name != nullptr ? Batch::Argument(scope.at(*name))
                                          : std::get<Scalar>(arg));
    }
    Attributes attributes = step.attrs;
    const std::optional<OpInfo> op = session.FindOp(step.op);
    // A number stands for its name where the op takes a choice, as in `"ord": 1` or `"inf"`.
    for (auto& [name, attribute] : attributes) {
      const auto* number = std::get_if<Scalar>(&attribute);
      if (number != nullptr && op && op->choices.contains(name)) attribute = ToString(*number);
    }
    for (const auto& [name, program] : step.programs)
      attributes.emplace(name, programs.at(program));
    const auto results =
        batch.AddWithResults(step.out.size(), step.op, arguments, attributes, step.device);
    for (size_t i = 0; i < results.size(); ++i) scope[step.out[i]] = results[i];
  }
}

}  // namespace

Script Script::Read(const std::string& path) {
  try {
    std::ifstream input(path, std::ios::binary);
    if (!input) Fail("{}", std::generic_category().message(errno));
    if (std::filesystem::is_directory(path)) Fail("is a directory");
    const std::string text(std::istreambuf_iterator<char>(input), {});
    return ToScript(path, client::ParseJson(text));
  } catch (const std::runtime_error& error) {
    Fail("{:?}: {}", path, error.what());
  }
}

void Script::CheckNames(const std::vector<std::string>& inputs,
                        const std::vector<std::string>& outputs) const {
  std::set<std::string> defined;
  for (const std::string& name : inputs) {
    if (!defined.insert(name).second) Fail("--in names {:?} twice", name);
  }
  std::set<std::string> read = FollowNames(steps, defined, fmt::format("{:?}: ", path), "--in");
  for (const std::string& name : outputs) {
    if (!defined.contains(name)) Fail("--out names {:?}, which {:?} does not define", name, path);
    read.insert(name);
  }
  for (const std::string& name : inputs) {
    if (!read.contains(name)) Fail("--in names {:?}, which no op of {:?} reads", name, path);
  }
}

void Script::AddTo(Session& session, Batch& batch, Scope& scope) const {
  std::map<std::string, Program> defined;
  for (const Definition& program : programs) {
    Batch body;
    Scope own;
    for (const std::string& name : program.params) own[name] = body.Parameter(name);
    AddSteps(program.steps, session, defined, body, own);
    std::vector<Batch::Ref> results;
    results.reserve(program.results.size());
    for (const std::string& name : program.results) results.push_back(own.at(name));
    defined[program.name] = session.Define(body, results, program.name);
  }
  AddSteps(steps, session, defined, batch, scope);
}

}  // namespace tensord::cli
