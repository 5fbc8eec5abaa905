// The commands for published tensors and programs.
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "client/cli/results.h"
#include "client/cli/terminal.h"
#include "client/cpp/formatting.h"

namespace tensord::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string PublishedAt(const NameInfo& info) {
  return fmt::format("{:%FT%TZ}",
                     fmt::gmtime(std::chrono::system_clock::to_time_t(info.published)));
}

Json TypeAsJson(const TensorType& type) {
  return {{"dtype", Name(type.dtype)}, {"shape", type.shape}};
}

Json NameAsJson(const NameInfo& info) {
  Json json = {{"owner", info.owner},     {"name", info.name},
               {"version", info.version}, {"published", PublishedAt(info)},
               {"shared", info.shared},   {"persistent", info.persistent},
               {"pinned", info.pinned},   {"device", info.device},
               {"bytes", info.bytes}};
  if (info.tensor) json.update(TypeAsJson(*info.tensor));
  if (info.program) {
    json["parameters"] = json["results"] = Json::array();
    for (const auto& type : info.program->parameters)
      json["parameters"].push_back(TypeAsJson(type));
    for (const auto& type : info.program->results) json["results"].push_back(TypeAsJson(type));
    if (info.program->batch_axis) json["batch_axis"] = *info.program->batch_axis;
  }
  if (!info.error.empty()) json["error"] = info.error;
  return json;
}

std::string ListOfTypes(const std::vector<TensorType>& types) {
  std::vector<std::string> words;
  words.reserve(types.size());
  for (const TensorType& type : types) words.push_back(ToString(type));
  return fmt::to_string(fmt::join(words, ", "));
}

std::string ContentOf(const NameInfo& info) {
  if (info.tensor) return ToString(*info.tensor);
  if (!info.program) return info.error;
  const auto& axis = info.program->batch_axis;
  return fmt::format("({}) -> {}{}", ListOfTypes(info.program->parameters),
                     ListOfTypes(info.program->results),
                     axis ? fmt::format(", batched on axis {}", *axis) : "");
}

void PrintNames(const std::vector<NameInfo>& names) {
  constexpr auto kRow = "{:<12} {:>7} {:<20} {:>10} {:<7} {:<5} {}\n";
  fmt::print(kRow, "OWNER", "VERSION", "PUBLISHED", "SIZE", "DEVICE", "FLAGS", "NAME");
  for (const NameInfo& info : names) {
    const std::string flags = {info.shared ? 's' : '-', info.persistent ? 'd' : '-',
                               info.pinned ? 'p' : '-'};
    fmt::print(kRow, Printable(info.owner), info.version, PublishedAt(info),
               client::HumanBytes(info.bytes), Printable(info.device), flags,
               Printable(fmt::format("{:?} {}", info.name, ContentOf(info))));
  }
}

Tensor UploadSource(Session& session, Source& source) {
  const Array array = source.file->Read(source.key);
  return session.Upload(array, ProgressBar("upload " + source.name).Attach());
}

Sink PrintedSink(std::string name) { return {.name = std::move(name), .is_positional = true}; }

}  // namespace

void ListNames(const Options& options) {
  const std::vector<NameInfo> names = Daemon(options.connect).Names();
  if (!options.json) return PrintNames(names);
  Json list = Json::array();
  for (const NameInfo& info : names) list.push_back(NameAsJson(info));
  PrintJson(list);
}

void PutName(const Options& options, const SessionOptions& settings, const NameOptions& named) {
  Source source = Source::Open(named.name, named.inputs[0]);
  Session session(options.connect, settings);
  const NameInfo info = session.Publish(named.name, UploadSource(session, source), named.publish);
  options.json ? PrintJson(NameAsJson(info)) : PrintNames({info});
}

void GetName(const Options& options, const SessionOptions& settings, const NameOptions& named) {
  const Sink sink =
      named.outputs.empty() ? PrintedSink(named.name) : Sink::To(named.name, named.outputs[0]);
  Session session(options.connect, settings);
  DeliverResults(options, session, {sink}, {{named.name, session.Lookup(named.name, named.owner)}});
}

void CallName(const Options& options, const SessionOptions& settings, const NameOptions& named) {
  std::vector<Source> sources;
  sources.reserve(named.inputs.size());
  for (const std::string& file : named.inputs) {
    sources.push_back(Source::Open(fmt::to_string(sources.size()), file));
  }
  std::vector<Sink> sinks;
  sinks.reserve(named.outputs.size());
  for (const std::string& file : named.outputs) {
    sinks.push_back(Sink::To(fmt::to_string(sinks.size()), file));
  }
  Sink::RequireDistinct(sinks, named.outputs);

  Session session(options.connect, settings);
  const PublishedProgram program = session.LookupProgram(named.name, named.owner);
  if (const size_t count = program.info().program->results.size(); sinks.size() > count) {
    throw UsageError(fmt::format("{:?} gives {} results, but there are {} --out", named.name, count,
                                 sinks.size()));
  }
  std::vector<Tensor> arguments;
  arguments.reserve(sources.size());
  for (Source& source : sources) arguments.push_back(UploadSource(session, source));
  const std::vector<Tensor> results = program(arguments);
  session.Eval(results);
  std::map<std::string, Tensor> values;
  for (size_t i = 0; i < results.size(); ++i) {
    if (i == sinks.size()) sinks.push_back(PrintedSink(fmt::to_string(i)));
    values[sinks[i].name] = results[i];
  }
  DeliverResults(options, session, sinks, values);
}

void RemoveName(const Options& options, const std::string& name) {
  Daemon(options.connect).Unpublish(name);
  if (options.json) PrintJson({{"deleted", name}});
}

}  // namespace tensord::cli
