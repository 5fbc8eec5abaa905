// The commands that take a BATCH.json.
#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "client/cli/bindings.h"
#include "client/cli/commands.h"
#include "client/cli/script.h"
#include "client/cli/signals.h"
#include "client/cli/terminal.h"

namespace tensord::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr int64_t kMaxPrinted = 1000;

// All that can be checked without the daemon.
struct Job {
  explicit Job(const BatchOptions& options)
      : script(Script::Read(options.path)), sinks(Sink::Parse(options.outputs)) {
    if (sinks.empty()) {
      for (const std::string& name : script.steps.back().out) sinks.push_back({name});
    }
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    inputs.reserve(options.inputs.size());
    outputs.reserve(sinks.size());
    for (const std::string& text : options.inputs) {
      inputs.push_back(sources.emplace_back(Source::Parse(text)).name);
    }
    for (const Sink& sink : sinks) outputs.push_back(sink.name);
    script.CheckNames(inputs, outputs);
  }

  Script script;
  std::vector<Sink> sinks;
  std::vector<Source> sources;
};

// Spelled as in BATCH.json.
template <Element T>
Json ToJson(T number) {
  if constexpr (ComplexElement<T>) {
    return {{"real", ToJson(number.real())}, {"imag", ToJson(number.imag())}};
  } else {
    if (std::isnan(+number)) return "nan";
    return std::isinf(+number) ? Json(ToString(Scalar(number))) : Json(number);
  }
}

// In nested lists.
Json ToJson(const Array& array, size_t axis, int64_t& position) {
  if (axis < array.shape().size()) {
    Json list = Json::array();
    for (int64_t i = 0; i < array.shape()[axis]; ++i) {
      list.push_back(ToJson(array, axis + 1, position));
    }
    return list;
  }
  return std::visit([](auto number) { return ToJson(number); }, array.At(position++).value());
}

// A side of 0 hides the others from the size, but not from nested lists.
bool IsSmall(const TensorType& type) {
  int64_t count = 1;
  for (const int64_t side : type.shape) count *= std::max<int64_t>(side, 1);
  return count <= kMaxPrinted;
}

// `array` is null for a result that is too large to print.
Json Describe(const Sink& sink, const TensorType& type, const Array* array) {
  Json entry = {{"name", sink.name}, {"dtype", Name(type.dtype)}, {"shape", type.shape}};
  int64_t position = 0;
  if (!sink.path.empty()) entry["file"] = sink.path.string();
  if (sink.path.empty() && array != nullptr) entry["values"] = ToJson(*array, 0, position);
  return entry;
}

void Print(const Sink& sink, const TensorType& type, const Array* array) {
  const std::string heading = Printable(sink.name) + ": " + ToString(type);
  if (!sink.path.empty()) {
    fmt::print("{} -> {}\n", heading, Printable(sink.path.string()));
  } else if (array != nullptr) {
    fmt::print("{}\n{}\n", heading, ToString(*array));
  } else {
    fmt::print("{} (over {} elements: save it with --out {}=FILE)\n", heading, kMaxPrinted,
               Printable(sink.name));
  }
}

// Returns the values that the sinks name, on the daemon.
std::map<std::string, Tensor> Execute(Session& session, Job& job) {
  Batch batch;
  Scope scope;
  for (Source& source : job.sources) {
    const Array array = source.file->Read(source.key);
    ProgressBar bar("upload " + source.name);
    scope[source.name] = batch.Input(session.Upload(array, bar.Attach()));
  }
  job.script.AddTo(session, batch, scope);
  for (const Sink& sink : job.sinks) batch.Keep(scope.at(sink.name));
  const BatchResult result = session.Run(batch, ProgressBar("loop").Attach());
  for (const std::optional<Error>& status : result.statuses()) {
    if (status) throw Error(*status);
  }
  std::map<std::string, Tensor> values;
  for (const Sink& sink : job.sinks) values[sink.name] = result.tensor(scope.at(sink.name));
  return values;
}

}  // namespace

void Explain(const Options& options, const BatchOptions& batch_options) {
  Job job(batch_options);
  Session session(options.connect, batch_options.session);
  Batch batch;
  Scope scope;
  for (const Source& source : job.sources) scope[source.name] = batch.Placeholder(source.type);
  job.script.AddTo(session, batch, scope);
  for (const Sink& sink : job.sinks) batch.Keep(scope.at(sink.name));
  const Plan plan = session.Explain(batch);
  if (options.json) return PrintJson({{"text", plan.text}, {"graphviz", plan.graphviz}});
  const std::string& shown = batch_options.graphviz ? plan.graphviz : plan.text;
  fmt::print("{}{}", Printable(shown), shown.ends_with('\n') ? "" : "\n");
}

void Run(const Options& options, const BatchOptions& batch_options) {
  Job job(batch_options);
  for (const Source& source : job.sources) {
    if (source.file) continue;
    throw UsageError(fmt::format("--in {:?} needs a file; only explain takes a type", source.name));
  }
  Session session(options.connect, batch_options.session);
  const CloseOnSignal closer(session);
  const std::map<std::string, Tensor> values = Execute(session, job);

  std::map<std::string, Array> arrays;
  NamedArrays downloaded;
  for (const Sink& sink : job.sinks) {
    const Tensor& value = values.at(sink.name);
    if (arrays.contains(sink.name) || (sink.path.empty() && !IsSmall(value.type()))) continue;
    ProgressBar bar("download " + sink.name);
    downloaded[sink.name] = &arrays.emplace(sink.name, value.Download(bar.Attach())).first->second;
  }
  const Statistics stats = options.json ? session.Stats() : Statistics();
  WriteFiles(job.sinks, downloaded);

  Json outputs = Json::array();
  for (const Sink& sink : job.sinks) {
    const TensorType& type = values.at(sink.name).type();
    const Array* array = IsSmall(type) ? downloaded.at(sink.name) : nullptr;
    if (options.json) {
      outputs.push_back(Describe(sink, type, array));
    } else {
      Print(sink, type, array);
    }
  }
  if (options.json) PrintJson({{"outputs", outputs}, {"stats", StatsAsJson(stats)}});
}

}  // namespace tensord::cli
