// The safetensors format: a 64-bit length, a JSON object that describes each tensor, and their
// bytes.
#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "client/cpp/files/format.h"
#include "tensord/files.h"

namespace tensord {
namespace client {
namespace {

using nlohmann::json;

constexpr uint64_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // As in the reference implementation.
constexpr std::string_view kMetadata = "__metadata__";

// In the order of DType. The format has no complex128.
constexpr auto kCodes =
    std::to_array<std::string_view>({"BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64",
                                     "F16", "BF16", "F32", "F64", "C64"});

Shape Counts(const json& entry, const char* key) {
  const auto is_count = [](const json& number) {
    return number.is_number_unsigned() && std::in_range<int64_t>(number.get<uint64_t>());
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_count)) {
    Reject(ErrorKind::kFile, "{} must be a list of counts", key);
  }
  return list->get<Shape>();
}

StoredTensor ReadEntry(const json& entry, uint64_t data_start, uint64_t data_bytes) {
  const auto code = entry.find("dtype");
  if (code == entry.end() || !code->is_string() || code->get<std::string>().empty()) {
    Reject(ErrorKind::kFile, "dtype must be a name");
  }
  const Shape offsets = Counts(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    Reject(ErrorKind::kFile, "data_offsets must be a start and an end");
  }
  if (std::cmp_greater(offsets[1], data_bytes)) {
    Reject(ErrorKind::kFile, "it ends at byte {} of {}, so the file is cut short", offsets[1],
           data_bytes);
  }
  const auto* known = std::ranges::find(kCodes, code->get<std::string>());
  if (known == kCodes.end()) return {.unsupported_dtype = code->get<std::string>()};
  const TensorType type = {static_cast<DType>(known - kCodes.begin() + 1), Counts(entry, "shape")};
  if (std::cmp_not_equal(type.nbytes(), offsets[1] - offsets[0])) {
    Reject(ErrorKind::kFile, "{} takes {} bytes, but its offsets span {}", ToString(type),
           type.nbytes(), offsets[1] - offsets[0]);
  }
  return {.type = type, .offset = data_start + offsets[0]};
}

// The format allows only text, and anything else is passed over.
Metadata ReadMetadata(const json& object) {
  Metadata metadata;
  if (!object.is_object()) return metadata;
  for (const auto& entry : object.items()) {
    if (entry.value().is_string()) metadata[entry.key()] = entry.value().get<std::string>();
  }
  return metadata;
}

using Order = std::vector<std::pair<std::string, const Array*>>;

std::string MakeHeader(const Order& arrays, const Metadata& metadata) {
  json header = json::object();
  if (!metadata.empty()) header[std::string(kMetadata)] = metadata;
  size_t offset = 0;
  for (const auto& [name, array] : arrays) {
    if (name == kMetadata) Reject(ErrorKind::kFile, "the format reserves the name {}", kMetadata);
    if (array->dtype() == DType::kComplex128) {
      Reject(ErrorKind::kFile,
             "safetensors cannot hold complex128: use .npy, or convert to complex64");
    }
    const size_t start = std::exchange(offset, offset + array->bytes().size());
    header[name] = {{"dtype", kCodes[static_cast<size_t>(array->dtype()) - 1]},
                    {"shape", array->shape()},
                    {"data_offsets", {start, offset}}};
  }
  try {
    std::string text = header.dump();
    return text.append(-text.size() % 8, ' ');
  } catch (const json::type_error&) {
    Reject(ErrorKind::kFile, "its metadata and the names of its tensors must be UTF-8");
  }
}

}  // namespace

Directory ReadSafetensorsHeader(InputFile& file, Metadata& metadata) {
  const uint64_t length = file.ReadUnsigned(0, kLengthBytes);
  if (length > kMaxHeaderBytes) {
    Reject(ErrorKind::kFile, "claims a safetensors header of {} bytes; the limit is {}", length,
           kMaxHeaderBytes);
  }
  const json header = json::parse(file.ReadText(kLengthBytes, length), nullptr, false);
  if (!header.is_object()) Reject(ErrorKind::kFile, "has a damaged header: it is not valid JSON");
  const uint64_t data_start = kLengthBytes + length;
  Directory directory;
  for (const auto& entry : header.items()) {
    if (entry.key() == kMetadata) {
      metadata = ReadMetadata(entry.value());
      continue;
    }
    try {
      directory[entry.key()] = ReadEntry(entry.value(), data_start, file.size() - data_start);
    } catch (const Error& error) {
      Reject(ErrorKind::kFile, "tensor {}: {}", Excerpt(entry.key()), error.what());
    }
  }
  return directory;
}

}  // namespace client

StagedFile StageSafetensors(const std::filesystem::path& path, const NamedArrays& arrays,
                            const Metadata& metadata) {
  // Widest first keeps each aligned, for readers that map the file.
  client::Order order(arrays.begin(), arrays.end());
  std::stable_sort(order.begin(), order.end(), [](const auto& left, const auto& right) {
    return SizeOf(left.second->dtype()) > SizeOf(right.second->dtype());
  });
  const std::string header =
      client::InFile(path, [&] { return client::MakeHeader(order, metadata); });
  const uint64_t length = header.size();
  std::vector<std::span<const std::byte>> parts = {std::as_bytes(std::span(&length, 1)),
                                                   std::as_bytes(std::span(header))};
  for (const auto& entry : order) parts.push_back(entry.second->bytes());
  return {path, parts};
}

}  // namespace tensord
