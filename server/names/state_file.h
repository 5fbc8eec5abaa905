// The file that keeps one version of a name: safetensors, as docs/names.md lays it out. Nothing
// here touches a disk.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/ir/layout.h"
#include "server/names/label.h"

struct evp_md_ctx_st;

namespace tensord::names {

using ByteSpan = std::span<const std::byte>;

inline ByteSpan BytesOf(std::string_view text) { return std::as_bytes(std::span(text)); }

class Sha256 {
 public:
  Sha256();

  Sha256& Add(ByteSpan bytes);
  // In hexadecimal. Call it once.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// It points into the file's bytes.
struct StateFile {
  struct Tensor {
    ir::TensorType type;
    ByteSpan elements;
  };

  Label label;
  std::vector<Tensor> tensors;
  std::optional<ByteSpan> program;
};

// Takes any bytes. Fails with kUnimplemented for a newer format, and otherwise says what is
// damaged. The checksum comes last, so a fuzzer reaches all the rest.
absl::StatusOr<StateFile> ReadStateFile(ByteSpan file);

// A file is `start`, a checksum, `header`, the tensors' elements in `order`, and any program. The
// checksum is the Sha256 of all that follows it.
struct StateFileLayout {
  static constexpr size_t kChecksumBytes = 64;

  StateFileLayout(const Label& label, std::span<const ir::TensorType> types,
                  std::optional<int64_t> program_bytes);

  std::string start;
  std::string header;
  std::vector<size_t> order;
  int64_t file_bytes = 0;
};

}  // namespace tensord::names
