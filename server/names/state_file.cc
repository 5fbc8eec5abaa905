#include "server/names/state_file.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/str_split.h"
#include "server/graph/error.h"
#include "server/graph/graph.h"

namespace tensord::names {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kFormatVersion = 1;
constexpr std::string_view kPreamble =
    R"({"__metadata__":{"format":"tensord-name","format_version":"1","sha256":")";
constexpr size_t kLengthBytes = 8;
constexpr size_t kChecksumStart = kLengthBytes + kPreamble.size();
// Twice what the most tensors of the highest rank take.
constexpr uint64_t kMaxHeaderBytes = 2 << 20;

// In the order of DType. A complex number is stored as its two parts.
constexpr auto kDTypeCodes = std::to_array<std::string_view>(
    {"BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "F16", "BF16", "F32", "F64"});
static_assert(kDTypeCodes.size() == static_cast<size_t>(ir::DType::kComplex64));

std::string KeyOf(size_t position, bool is_bound) {
  return is_bound ? fmt::format("bound.{}", position) : "tensor";
}

template <typename... Args>
[[noreturn]] void Damaged(fmt::format_string<Args...> format, Args&&... args) {
  throw graph::Rejection{absl::DataLossError(fmt::format(format, std::forward<Args>(args)...))};
}

const json& Member(const json& object, std::string_view key) {
  const auto found = object.find(key);
  if (found == object.end()) Damaged("its header lacks {}", key);
  return *found;
}

const std::string& TextAt(const json& object, const std::string& key) {
  const json& text = Member(object, key);
  if (!text.is_string()) Damaged("its {} is not text", key);
  return text.get_ref<const std::string&>();
}

template <typename Number>
Number NumberAt(const json& object, const std::string& key) {
  const std::string& text = TextAt(object, key);
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) Damaged("its {} is no number", key);
  return number;
}

bool FlagAt(const json& object, const std::string& key) {
  const std::string& text = TextAt(object, key);
  if (text != "true" && text != "false") Damaged("its {} is neither true nor false", key);
  return text == "true";
}

ir::Dims CountsAt(const json& object, const std::string& key) {
  const json& list = Member(object, key);
  if (!list.is_array()) Damaged("its {} is not a list", key);
  ir::Dims counts;
  for (const json& count : list) {
    if (!count.is_number_unsigned() || !std::in_range<int64_t>(count.get<uint64_t>())) {
      Damaged("its {} is not a list of counts", key);
    }
    counts.push_back(count.get<int64_t>());
  }
  return counts;
}

StateFile::Tensor ReadEntry(const json& entry, bool is_complex, ByteSpan data) {
  const auto* code = std::ranges::find(kDTypeCodes, TextAt(entry, "dtype"));
  if (code == kDTypeCodes.end()) Damaged("it has an unknown dtype");
  ir::TensorType type = {static_cast<ir::DType>(code - kDTypeCodes.begin()),
                         CountsAt(entry, "shape")};
  if (is_complex) {
    if (PartOf(ComplexOf(type.dtype)) != type.dtype || type.shape.empty() ||
        type.shape.back() != 2) {
      Damaged("a complex tensor is not stored as pairs of floats");
    }
    type.dtype = ComplexOf(type.dtype);
    type.shape.pop_back();
  }
  graph::CheckShape(type.shape);
  const ir::Dims offsets = CountsAt(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[1] - offsets[0] != type.bytes()) {
    Damaged("the offsets of {} do not span it", ir::ToString(type));
  }
  if (offsets[1] > std::ssize(data)) {
    Damaged("a tensor ends at byte {} of {}, so it is cut short", offsets[1], data.size());
  }
  return {type, data.subspan(offsets[0], type.bytes())};
}

void CheckTiling(const StateFile& file, ByteSpan data) {
  std::vector<std::pair<const std::byte*, size_t>> parts;
  parts.reserve(file.tensors.size() + 1);
  for (const auto& [type, bytes] : file.tensors) parts.emplace_back(bytes.data(), bytes.size());
  if (file.program) parts.emplace_back(file.program->data(), file.program->size());
  std::ranges::sort(parts);
  const std::byte* next = data.data();
  for (const auto& [start, size] : parts) {
    if (start != next) Damaged("its tensors overlap, or leave a gap");
    next += size;
  }
  if (next != data.data() + data.size()) Damaged("it has bytes past its last tensor");
}

StateFile ReadContent(const json& header, ByteSpan data) {
  const json& metadata = Member(header, "__metadata__");
  StateFile file = {{TextAt(metadata, "name"), NumberAt<uint64_t>(metadata, "version"),
                     NumberAt<int64_t>(metadata, "published_unix_ms"), FlagAt(metadata, "shared"),
                     FlagAt(metadata, "pinned"), TextAt(metadata, "device")}};
  if (absl::Status status = CheckName(file.label.name); !status.ok()) {
    throw graph::Rejection{status};
  }
  const std::set<std::string> complex = absl::StrSplit(TextAt(metadata, "complex"), ' ');
  if (header.contains("program")) file.program = ReadEntry(header["program"], false, data).elements;
  if (!file.program && header.size() != 2) Damaged("it holds neither one tensor nor a program");
  const size_t count = file.program ? header.size() - 2 : 1;
  for (size_t i = 0; i < count; ++i) {
    const std::string key = KeyOf(i, file.program.has_value());
    file.tensors.push_back(ReadEntry(Member(header, key), complex.contains(key), data));
  }
  CheckTiling(file, data);
  return file;
}

// Whatever else a newer format changes, it says so here.
void CheckFormat(const json& metadata) {
  if (TextAt(metadata, "format") != "tensord-name") Damaged("it is of another format");
  if (const auto version = NumberAt<uint64_t>(metadata, "format_version");
      version > kFormatVersion) {
    throw graph::Rejection{absl::UnimplementedError(fmt::format(
        "it has format version {}, and this daemon reads up to {}", version, kFormatVersion))};
  }
}

StateFile ReadOrReject(ByteSpan bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  uint64_t length = 0;
  if (text.size() < kLengthBytes) Damaged("it has only {} bytes", text.size());
  std::memcpy(&length, text.data(), kLengthBytes);
  if (length > std::min<uint64_t>(text.size() - kLengthBytes, kMaxHeaderBytes)) {
    Damaged("it claims a header of {} bytes, and has {} in all", length, text.size());
  }
  const std::string_view header_text = text.substr(kLengthBytes, length);
  const json header = json::parse(header_text, nullptr, false);
  if (!header.is_object()) Damaged("its header is not a JSON object");
  CheckFormat(Member(header, "__metadata__"));

  constexpr size_t kChecksumBytes = StateFileLayout::kChecksumBytes;
  if (!header_text.starts_with(kPreamble) || length < kPreamble.size() + kChecksumBytes) {
    Damaged("its header does not start with the format and the checksum");
  }
  StateFile file = ReadContent(header, bytes.subspan(kLengthBytes + length));
  if (Sha256().Add(bytes.subspan(kChecksumStart + kChecksumBytes)).Finish() !=
      text.substr(kChecksumStart, kChecksumBytes)) {
    Damaged("its checksum does not match");
  }
  return file;
}

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  TENSORD_CHECK(EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

Sha256& Sha256::Add(ByteSpan bytes) {
  TENSORD_CHECK(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
  return *this;
}

std::string Sha256::Finish() {
  std::array<unsigned char, 32> digest{};
  TENSORD_CHECK(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr) == 1);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

absl::StatusOr<StateFile> ReadStateFile(ByteSpan file) {
  StateFile content;
  absl::Status status = graph::Catch([&] { content = ReadOrReject(file); });
  if (!status.ok()) return status;
  return content;
}

StateFileLayout::StateFileLayout(const Label& label, std::span<const ir::TensorType> types,
                                 std::optional<int64_t> program_bytes)
    : order(types.size()) {
  // Widest first keeps each aligned, for readers that map the file.
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return SizeOf(PartOf(types[i].dtype)); });
  json entries;
  std::vector<std::string> complex;
  int64_t end = 0;
  const auto add = [&](const std::string& key, const ir::TensorType& type) {
    std::vector<int64_t> shape(type.shape.begin(), type.shape.end());
    if (IsComplex(type.dtype)) {
      shape.push_back(2);
      complex.push_back(key);
    }
    const int64_t first = std::exchange(end, end + type.bytes());
    entries[key] = {{"dtype", kDTypeCodes[static_cast<size_t>(PartOf(type.dtype))]},
                    {"shape", shape},
                    {"data_offsets", {first, end}}};
  };
  for (const size_t i : order) add(KeyOf(i, program_bytes.has_value()), types[i]);
  if (program_bytes) add("program", {ir::DType::kUInt8, {*program_bytes}});

  const json metadata = {{"name", label.name},
                         {"version", fmt::to_string(label.version)},
                         {"published_unix_ms", fmt::to_string(label.published_unix_ms)},
                         {"shared", fmt::to_string(label.shared)},
                         {"pinned", fmt::to_string(label.pinned)},
                         {"device", label.device},
                         {"complex", fmt::to_string(fmt::join(complex, " "))}};
  // The preamble has opened both objects.
  header = fmt::format("\",{},{}", metadata.dump().substr(1), entries.dump().substr(1));
  header.append(-(kChecksumStart + kChecksumBytes + header.size()) % 8, ' ');
  const uint64_t length = kPreamble.size() + kChecksumBytes + header.size();
  start.assign(reinterpret_cast<const char*>(&length), kLengthBytes).append(kPreamble);
  file_bytes = static_cast<int64_t>(kLengthBytes + length) + end;
}

}  // namespace tensord::names
