#include "client/cpp/files/json.h"

#include <set>
#include <vector>

#include "client/cpp/reject.h"

namespace tensord::client {

using nlohmann::json;

json ParseJson(std::string_view text) {
  constexpr int kMaxDepth = 16;
  // The keys of each open object. The parser would let a repeated one win silently.
  std::vector<std::set<std::string>> keys;
  const auto watch = [&](int depth, json::parse_event_t event, const json& value) {
    if (depth > kMaxDepth) Reject(ErrorKind::kFile, "is nested more than {} deep", kMaxDepth);
    if (event == json::parse_event_t::object_start) keys.emplace_back();
    if (event == json::parse_event_t::object_end) keys.pop_back();
    if (event == json::parse_event_t::key && !keys.back().insert(value.get<std::string>()).second) {
      Reject(ErrorKind::kFile, "has the key {} twice in one object", Show(value));
    }
    return event != json::parse_event_t::object_end && event != json::parse_event_t::value;
  };
  try {
    // With a callback, the parser searches a container after each object in it. So that pass keeps
    // none, and a second builds the value.
    const json checked =
        json::parse(text, watch, /*allow_exceptions=*/true, /*ignore_comments=*/true);
    return json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const json::exception& error) {
    const std::string_view message = error.what();
    Reject(ErrorKind::kFile, "is not JSON in UTF-8: {:.300}",
           message.substr(message.find("] ") + 2));
  }
}

std::string Show(const json& value) {
  constexpr size_t kShown = 60;
  const std::string text = value.dump(-1, ' ', true);
  return text.size() > kShown ? text.substr(0, kShown) + "..." : text;
}

}  // namespace tensord::client
