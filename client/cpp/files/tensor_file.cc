#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "client/cpp/files/format.h"
#include "tensord/files.h"

namespace tensord {
namespace client {

InputFile::InputFile(const std::filesystem::path& path) {
  std::error_code error;
  size_ = std::filesystem::file_size(path, error);
  if (error == std::errc::not_supported) Reject(ErrorKind::kFile, "is not a regular file");
  if (error) Reject(ErrorKind::kFile, "{}", error.message());
  stream_.open(path, std::ios::binary);
  if (!stream_) Reject(ErrorKind::kFile, "{}", std::generic_category().message(errno));
}

void InputFile::CheckRange(uint64_t offset, uint64_t size) const {
  if (offset > size_ || size > size_ - offset) {
    Reject(ErrorKind::kFile, "is cut short: it has {} bytes, but needs {} from byte {} on", size_,
           size, offset);
  }
}

void InputFile::ReadInto(uint64_t offset, std::span<std::byte> to) {
  CheckRange(offset, to.size());
  stream_.clear();
  stream_.seekg(static_cast<std::streamoff>(offset));
  if (!stream_.read(reinterpret_cast<char*>(to.data()), std::ssize(to))) {
    Reject(ErrorKind::kFile, "cannot be read in full");
  }
}

std::string InputFile::ReadText(uint64_t offset, uint64_t size) {
  CheckRange(offset, size);
  std::string text(size, '\0');
  ReadInto(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

uint64_t InputFile::ReadUnsigned(uint64_t offset, size_t size) {
  uint64_t value = 0;
  ReadInto(offset, std::as_writable_bytes(std::span(&value, 1)).first(size));
  return value;
}

}  // namespace client

namespace {

using client::Reject;

client::Directory ReadHeader(client::InputFile& file, Metadata& metadata) {
  const std::string start = file.ReadText(0, std::min<uint64_t>(file.size(), 9));
  if (start.starts_with(client::kNpyMagic)) return client::ReadNpyHeader(file);
  if (start.size() == 9 && start.back() == '{')
    return client::ReadSafetensorsHeader(file, metadata);
  if (start.empty()) Reject(ErrorKind::kFile, "is empty");
  if (start.starts_with("PK\3\4")) {
    Reject(ErrorKind::kFile,
           "is a zip archive, as .npz and .pt files are: unzip an .npz to get its .npy files");
  }
  Reject(ErrorKind::kFile, "is neither a .npy nor a safetensors file: it starts with {}",
         client::Excerpt(start));
}

void SwapBytes(Array& array) {
  // The two parts of a complex number keep their order.
  const size_t width = SizeOf(array.dtype()) / (IsComplex(array.dtype()) ? 2 : 1);
  const std::span<std::byte> bytes = array.bytes();
  for (size_t at = 0; at < bytes.size(); at += width)
    std::ranges::reverse(bytes.subspan(at, width));
}

// `stored` holds the elements with the first axis running fastest.
Array ToRowMajor(const Array& stored) {
  Array array(stored.type());
  const Shape& shape = array.shape();
  const auto width = static_cast<int64_t>(SizeOf(array.dtype()));
  Shape strides(shape.size(), width);
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }
  Shape position(shape.size());
  int64_t from = 0;
  for (size_t to = 0; to < array.bytes().size(); to += width) {
    std::memcpy(&array.bytes()[to], &stored.bytes()[from], width);
    for (size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++position[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      position[axis] = 0;
    }
  }
  return array;
}

std::string ListNames(const client::Directory& directory) {
  constexpr size_t kShown = 10;
  std::vector<std::string> names;
  for (const auto& entry : directory) {
    names.push_back(names.size() < kShown ? client::Excerpt(entry.first) : "...");
    if (names.size() > kShown) break;
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

const client::StoredTensor& Find(const client::Directory& directory, std::string_view name) {
  if (directory.empty()) Reject(ErrorKind::kFile, "holds no tensor");
  const auto found =
      name.empty() && directory.size() == 1 ? directory.begin() : directory.find(name);
  if (found == directory.end()) {
    if (name.empty()) {
      Reject(ErrorKind::kFile, "holds {} tensors, so name one: {}", directory.size(),
             ListNames(directory));
    }
    Reject(ErrorKind::kFile, "has no tensor {}; it holds {}", client::Excerpt(name),
           directory.size() == 1 && directory.contains("") ? "one, with no name"
                                                           : ListNames(directory));
  }
  if (!found->second.unsupported_dtype.empty()) {
    Reject(ErrorKind::kFile, "{} has the dtype {}, which tensord lacks",
           client::Excerpt(found->first), client::Excerpt(found->second.unsupported_dtype));
  }
  return found->second;
}

}  // namespace

struct TensorFile::State {
  explicit State(const std::filesystem::path& path)
      : path(path), file(path), directory(ReadHeader(file, metadata)) {}

  std::filesystem::path path;
  client::InputFile file;
  Metadata metadata;
  client::Directory directory;
};

TensorFile::TensorFile(const std::filesystem::path& path)
    : state_(client::InFile(path, [&] { return std::make_unique<State>(path); })) {}

TensorFile::TensorFile(TensorFile&&) noexcept = default;
TensorFile& TensorFile::operator=(TensorFile&&) noexcept = default;
TensorFile::~TensorFile() = default;

std::vector<std::string> TensorFile::names() const {
  std::vector<std::string> names;
  for (const auto& entry : state_->directory) names.push_back(entry.first);
  return names;
}

const Metadata& TensorFile::metadata() const { return state_->metadata; }

const TensorType& TensorFile::type(std::string_view name) const {
  return *client::InFile(state_->path, [&] { return &Find(state_->directory, name).type; });
}

Array TensorFile::Read(std::string_view name) {
  return client::InFile(state_->path, [&] {
    const client::StoredTensor& stored = Find(state_->directory, name);
    Array array(stored.type);
    state_->file.ReadInto(stored.offset, array.bytes());
    if (stored.big_endian) SwapBytes(array);
    if (stored.column_major) array = ToRowMajor(array);
    if (array.dtype() == DType::kBool) {
      // Any other byte would not be a valid C++ bool.
      for (std::byte& flag : array.bytes()) flag = std::byte{flag != std::byte{0}};
    }
    return array;
  });
}

}  // namespace tensord
