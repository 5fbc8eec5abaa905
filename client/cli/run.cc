// The commands that take a BATCH.json.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "client/cli/bindings.h"
#include "client/cli/commands.h"
#include "client/cli/results.h"
#include "client/cli/script.h"
#include "client/cli/signals.h"
#include "client/cli/terminal.h"

namespace tensord::cli {
namespace {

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
  DeliverResults(options, session, job.sinks, Execute(session, job));
}

}  // namespace tensord::cli
