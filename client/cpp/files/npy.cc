// NumPy's format: a magic string, a version, a length, a Python dict, and the elements.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "client/cpp/files/format.h"
#include "tensord/files.h"

namespace tensord {
namespace client {
namespace {

constexpr uint64_t kMaxNpyHeaderBytes = 1 << 20;

constexpr auto kNpyCodes = std::to_array<std::pair<std::string_view, DType>>({
    {"b1", DType::kBool},
    {"i1", DType::kInt8},
    {"i2", DType::kInt16},
    {"i4", DType::kInt32},
    {"i8", DType::kInt64},
    {"u1", DType::kUInt8},
    {"u2", DType::kUInt16},
    {"u4", DType::kUInt32},
    {"u8", DType::kUInt64},
    {"f2", DType::kFloat16},
    {"f4", DType::kFloat32},
    {"f8", DType::kFloat64},
    {"c8", DType::kComplex64},
    {"c16", DType::kComplex128},
});

// Reads {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  StoredTensor Parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    Expect("{");
    Sequence("}", [&] {
      const std::string_view key = String();
      Expect(":");
      if (key == "descr") {
        if (Accept("[")) {
          Reject(ErrorKind::kFile,
                 "has a structured dtype: save each field as an array of its own");
        }
        descr = String();
      } else if (key == "fortran_order") {
        fortran_order = Accept("True");
        if (!*fortran_order) Expect("False");
      } else if (key == "shape") {
        Expect("(");
        shape.emplace();
        Sequence(")", [&] { shape->push_back(Integer()); });
      } else {
        Reject(ErrorKind::kFile, "has the unknown key {} in its header", Excerpt(key));
      }
    });
    if (!descr || !fortran_order || !shape) {
      Reject(ErrorKind::kFile, "lacks descr, fortran_order or shape in its header");
    }
    return {.type = {ToDType(*descr), *shape},
            .big_endian = descr->starts_with('>'),
            .column_major = *fortran_order};
  }

 private:
  static DType ToDType(std::string_view descr) {
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    for (const auto& [known, dtype] : kNpyCodes) {
      if (known == code) return dtype;
    }
    Reject(ErrorKind::kFile,
           "has the dtype {}{}; tensord reads bool, integers, float16/32/64 and complex64/128",
           Excerpt(descr), code.starts_with('O') ? " (pickled Python objects)" : "");
  }

  [[noreturn]] void Fail(std::string_view wanted) const {
    Reject(ErrorKind::kFile, "has a damaged header: expected {} at {}", wanted, Excerpt(rest_));
  }

  void SkipSpace() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool Accept(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) Fail(token);
  }

  // Items with commas between them, and perhaps after the last.
  template <typename Item>
  void Sequence(std::string_view close, Item item) {
    while (!Accept(close)) {
      item();
      if (!Accept(",")) return Expect(close);
    }
  }

  std::string_view String() {
    const char quote = Accept("'") ? '\'' : Accept("\"") ? '"' : '\0';
    const size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) Fail("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  int64_t Integer() {
    SkipSpace();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) Fail("a 64-bit integer");
    rest_.remove_prefix(end - rest_.data());
    Accept("L");  // As Python 2 wrote them.
    return value;
  }

  std::string_view rest_;
};

std::string MakeNpyHeader(const TensorType& type) {
  const auto* code =
      std::ranges::find(kNpyCodes, type.dtype, &std::pair<std::string_view, DType>::second);
  if (code == kNpyCodes.end()) {
    Reject(ErrorKind::kFile, ".npy cannot hold {}: use safetensors, or convert to float32",
           Name(type.dtype));
  }
  std::string dict = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 SizeOf(type.dtype) == 1 ? '|' : '<', code->first,
                                 fmt::join(type.shape, ", "), type.shape.size() == 1 ? "," : "");
  // The elements start at a multiple of 64.
  constexpr size_t kPrefixBytes = 10;
  dict.append(63 - (kPrefixBytes + dict.size()) % 64, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(dict.size() & 0xff),
                                          static_cast<char>(dict.size() >> 8)};
  return std::string(kNpyMagic) + version_and_length + dict;
}

}  // namespace

Directory ReadNpyHeader(InputFile& file) {
  const uint64_t version = file.ReadUnsigned(kNpyMagic.size(), 1);
  if (version < 1 || version > 3) {
    Reject(ErrorKind::kFile, "is in version {} of the .npy format; tensord reads 1 to 3", version);
  }
  constexpr uint64_t kLengthOffset = 8;
  const uint64_t length_bytes = version == 1 ? 2 : 4;
  const uint64_t length = file.ReadUnsigned(kLengthOffset, length_bytes);
  if (length > kMaxNpyHeaderBytes) {
    Reject(ErrorKind::kFile, "claims a header of {} bytes; the limit is {}", length,
           kMaxNpyHeaderBytes);
  }
  const uint64_t start = kLengthOffset + length_bytes;
  StoredTensor stored = HeaderParser(file.ReadText(start, length)).Parse();
  stored.offset = start + length;
  const uint64_t present = file.size() - stored.offset;
  if (present != stored.type.nbytes()) {
    Reject(ErrorKind::kFile, "{}: {} takes {} bytes, but {} follow the header",
           present < stored.type.nbytes() ? "is cut short" : "holds more than one array",
           ToString(stored.type), stored.type.nbytes(), present);
  }
  return {{"", stored}};
}

}  // namespace client

StagedFile StageNpy(const std::filesystem::path& path, const Array& array) {
  const std::string header =
      client::InFile(path, [&] { return client::MakeNpyHeader(array.type()); });
  return {path, std::array{std::as_bytes(std::span(header)), array.bytes()}};
}

}  // namespace tensord
