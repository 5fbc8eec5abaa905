// NumPy's .npy files and safetensors files. Every error here is of the kind kFile, and names the
// file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensord/array.h"
#include "tensord/types.h"

namespace tensord {

// The text that a safetensors file has beside its tensors.
using Metadata = std::map<std::string, std::string>;

// A file of either format, told apart by content. Opening reads the header alone.
// Use it from one thread at a time.
class TensorFile {
 public:
  explicit TensorFile(const std::filesystem::path& path);
  TensorFile(TensorFile&&) noexcept;
  TensorFile& operator=(TensorFile&&) noexcept;
  ~TensorFile();

  // Sorted. The one tensor of a .npy file is named "".
  std::vector<std::string> names() const;
  const Metadata& metadata() const;

  // The name may be left out if the file holds one tensor.
  const TensorType& type(std::string_view name = {}) const;
  Array Read(std::string_view name = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

inline Array Load(const std::filesystem::path& path, std::string_view name = {}) {
  return TensorFile(path).Read(name);
}

// A file written in full beside its destination. `Commit` puts it there in one step; without
// that, it is removed and the destination stays as it was.
class [[nodiscard]] StagedFile {
 public:
  StagedFile(const std::filesystem::path& path, std::span<const std::span<const std::byte>> parts);
  StagedFile(StagedFile&& other) noexcept;
  StagedFile& operator=(StagedFile&&) = delete;
  ~StagedFile();

  void Commit();

 private:
  std::filesystem::path destination_;
  std::filesystem::path temporary_;
};

using NamedArrays = std::map<std::string, const Array*>;

StagedFile StageNpy(const std::filesystem::path& path, const Array& array);
StagedFile StageSafetensors(const std::filesystem::path& path, const NamedArrays& arrays,
                            const Metadata& metadata = {});

inline void SaveNpy(const std::filesystem::path& path, const Array& array) {
  StageNpy(path, array).Commit();
}
inline void SaveSafetensors(const std::filesystem::path& path, const NamedArrays& arrays) {
  StageSafetensors(path, arrays).Commit();
}

}  // namespace tensord
