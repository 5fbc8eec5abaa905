#include "server/names/label.h"

#include "server/graph/error.h"

namespace tensord::names {

absl::Status CheckName(std::string_view name) {
  if (name.empty() || name.size() > kMaxNameBytes) {
    return graph::MakeError(
        graph::ErrorKind::kValue,
        fmt::format("a name has 1 to {} bytes, but this one has {}", kMaxNameBytes, name.size()));
  }
  unsigned char before = 0;
  for (const unsigned char byte : name) {
    // U+0080 to U+009F are controls too.
    if (byte < ' ' || byte == 0x7f || (before == 0xc2 && byte < 0xa0)) {
      return graph::MakeError(
          graph::ErrorKind::kValue,
          fmt::format("the name {} has a control character", graph::Quote(name)));
    }
    before = byte;
  }
  return absl::OkStatus();
}

}  // namespace tensord::names
