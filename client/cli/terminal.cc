#include "client/cli/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "client/cpp/formatting.h"

namespace tensord::cli {
namespace {

using client::HumanBytes;

constexpr std::chrono::milliseconds kRedraw(100);
constexpr size_t kBarWidth = 24;

}  // namespace

std::string Printable(std::string_view text) {
  std::string printable;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    // U+0080 to U+009F are controls too.
    if (byte == 0xc2 && i + 1 < text.size() && static_cast<uint8_t>(text[i + 1]) < 0xa0) {
      printable += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[++i]));
    } else if ((byte < ' ' && byte != '\n') || byte == 0x7f) {
      printable += fmt::format("\\x{:02x}", byte);
    } else {
      printable += text[i];
    }
  }
  return printable;
}

nlohmann::ordered_json StatsAsJson(const Statistics& stats) {
  nlohmann::ordered_json json = static_cast<const Counters&>(stats);
  for (const auto& [device, ops, time] : stats.devices) {
    json["devices"][device] = {{"ops", ops}, {"seconds", time.count()}};
  }
  json["patterns"] = nlohmann::ordered_json::object();
  for (const auto& [name, sessions, confidence, threshold] : stats.patterns) {
    json["patterns"][name] = {
        {"sessions", sessions}, {"confidence", confidence}, {"threshold", threshold}};
  }
  return json;
}

void PrintJson(const nlohmann::ordered_json& value) {
  fmt::print("{}\n", value.dump(-1, ' ', true, nlohmann::ordered_json::error_handler_t::replace));
}

ProgressBar::ProgressBar(std::string_view label) : label_(Printable(label)) {}

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputs("\r\033[K", stderr);
}

WaitOptions ProgressBar::Attach() {
  if (isatty(STDERR_FILENO) == 0) return {};
  return {.progress = [this](size_t done, size_t total) { Update(done, total); },
          .on_loop = [this](const LoopProgress& loop) { Update(loop); }};
}

void ProgressBar::Update(size_t done, size_t total) {
  const Clock::time_point now = Clock::now();
  // The time before the first chunk went into computing, not moving.
  if (next_draw_ == Clock::time_point::max()) next_draw_ = now + kRedraw;
  if (now < next_draw_) return;
  next_draw_ = now + kRedraw;
  Draw(done, total, fmt::format("{} of {}", HumanBytes(done), HumanBytes(total)));
}

void ProgressBar::Update(const LoopProgress& loop) {
  std::string figures = std::to_string(loop.done);
  if (loop.total > 0) figures += fmt::format(" of {}", loop.total);
  for (size_t i = 0; i < loop.scalars.size(); ++i) {
    figures += fmt::format("  {:.4g}", loop.scalars.at(std::to_string(i)));
  }
  Draw(loop.done, loop.total, figures);
}

void ProgressBar::Draw(uint64_t done, uint64_t total, const std::string& figures) {
  drawn_ = true;
  std::string bar;
  if (total > 0) {
    const auto filled = static_cast<size_t>(static_cast<double>(done) / total * kBarWidth);
    bar = fmt::format(" [{:<{}}]", std::string(filled, '='), kBarWidth);
  }
  fmt::print(stderr, "\r{:.24}{} {:.46}\033[K", label_, bar, figures);
}

}  // namespace tensord::cli
