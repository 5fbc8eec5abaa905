#include "server/rpc/trace_events.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <iterator>

#include "absl/container/flat_hash_map.h"

namespace tensord::rpc {
namespace {

using Span = runtime::Profile::Span;

constexpr size_t kSpansPerPage = 4096;
constexpr std::array kCategories = {"queued", "planning", "kernel", "copy"};

const char* CategoryOf(const Span& span) { return kCategories[static_cast<size_t>(span.kind)]; }

std::string TrackOf(const Span& span) {
  if (span.kind == Span::Kind::kCopy && span.device.empty()) return span.name + "s";
  const std::string stream = span.stream ? fmt::format("stream {}", *span.stream) : "no stream";
  return fmt::format("{}: {}", stream, span.device.empty() ? CategoryOf(span) : span.device);
}

}  // namespace

// Spans on a track may not overlap. Work that was queued behind other work started as that ended,
// and a batch's wait shows from where that of the one before it ends.
TraceEvents::TraceEvents(const runtime::Profile& profile) : profile_(profile) {
  absl::flat_hash_map<std::string, size_t> numbers;
  std::vector<runtime::Profile::Clock::time_point> ends;
  for (const Span& span : profile.spans()) {
    const auto [entry, is_new] = numbers.try_emplace(TrackOf(span), tracks_.size());
    if (is_new) {
      tracks_.push_back(entry->first);
      ends.push_back(profile.start());
    }
    auto& end = ends[entry->second];
    placed_.push_back({entry->second, std::max(span.start, end)});
    end = std::max(placed_.back().start, span.end);
  }
}

size_t TraceEvents::page_count() const { return placed_.size() / kSpansPerPage + 1; }

// Every name is the daemon's own, and needs no escapes.
std::string TraceEvents::Page(size_t page) const {
  const auto micros = [](auto duration) {
    return std::chrono::duration<double, std::micro>(duration).count();
  };
  std::string text = page == 0 ? "{\"traceEvents\":[\n" : "";
  const auto out = std::back_inserter(text);
  for (size_t i = 0; page == 0 && i < tracks_.size(); ++i) {
    fmt::format_to(out,
                   R"({{"ph":"M","pid":1,"tid":{},"name":"thread_name","args":{{"name":"{}"}}}},)"
                   "\n",
                   i + 2, tracks_[i]);
  }
  const size_t end = std::min(placed_.size(), (page + 1) * kSpansPerPage);
  for (size_t i = page * kSpansPerPage; i < end; ++i) {
    const Span& span = profile_.spans()[i];
    const auto [track, start] = placed_[i];
    fmt::format_to(out,
                   R"({{"ph":"X","pid":1,"tid":{},"cat":"{}","name":"{}","ts":{:.3f},"dur":{:.3f})",
                   track + 2, CategoryOf(span), span.name, micros(start - profile_.start()),
                   micros(std::max(span.end, start) - start));
    if (span.kind == Span::Kind::kCopy)
      fmt::format_to(out, R"(,"args":{{"bytes":{}}})", span.bytes);
    if (span.kind == Span::Kind::kQueued) {
      fmt::format_to(out, R"(,"args":{{"waited_us":{:.3f}}})", micros(span.end - span.start));
    }
    text += "},\n";
  }
  if (page + 1 < page_count()) return text;
  const int64_t dropped = profile_.dropped();
  fmt::format_to(out,
                 R"({{"ph":"M","pid":1,"name":"process_name","args":{{"name":"tensord{}"}}}}]}})"
                 "\n",
                 dropped > 0 ? fmt::format(", without its last {} spans", dropped) : "");
  return text;
}

}  // namespace tensord::rpc
