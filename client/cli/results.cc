#include "client/cli/results.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "client/cli/terminal.h"

namespace tensord::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr int64_t kMaxPrinted = 1000;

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
    fmt::print("{} (over {} elements: save it {})\n", heading, kMaxPrinted,
               sink.is_positional ? "to a file" : "with --out " + Printable(sink.name) + "=FILE");
  }
}

}  // namespace

void DeliverResults(const Options& options, Session& session, const std::vector<Sink>& sinks,
                    const std::map<std::string, Tensor>& values) {
  std::map<std::string, Array> arrays;
  NamedArrays downloaded;
  for (const Sink& sink : sinks) {
    const Tensor& value = values.at(sink.name);
    if (arrays.contains(sink.name) || (sink.path.empty() && !IsSmall(value.type()))) continue;
    ProgressBar bar("download " + sink.name);
    downloaded[sink.name] = &arrays.emplace(sink.name, value.Download(bar.Attach())).first->second;
  }
  const Statistics stats = options.json ? session.Stats() : Statistics();
  WriteFiles(sinks, downloaded);

  Json outputs = Json::array();
  for (const Sink& sink : sinks) {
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
