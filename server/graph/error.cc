#include "server/graph/error.h"

#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"

namespace tensord::graph {
namespace {

constexpr char kKindPayload[] = "tensord/error-kind";

absl::Status WithKind(absl::Status status, ErrorKind kind) {
  const auto code = static_cast<char>(kind);
  status.SetPayload(kKindPayload, absl::Cord(absl::string_view(&code, 1)));
  return status;
}

}  // namespace

absl::Status MakeError(ErrorKind kind, const std::string& message) {
  return WithKind(kind == ErrorKind::kIndex ? absl::OutOfRangeError(message)
                                            : absl::InvalidArgumentError(message),
                  kind);
}

ErrorKind KindOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kKindPayload);
  return payload ? static_cast<ErrorKind>((*payload)[0]) : ErrorKind::kOther;
}

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  const std::string message = fmt::format("{}: {}", context, std::string(status.message()));
  return WithKind(absl::Status(status.code(), message), KindOf(status));
}

std::string Quote(std::string_view text) {
  constexpr size_t kShown = 48;
  return fmt::format("\"{}{}\"", absl::CHexEscape(std::string(text.substr(0, kShown))),
                     text.size() > kShown ? "..." : "");
}

}  // namespace tensord::graph
