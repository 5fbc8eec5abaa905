#include "kernels/replace_file.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>

namespace tensord::kernels {

std::error_code ReplaceFile(const std::filesystem::path& path, std::string_view contents) {
  std::error_code error;
  std::string draft = path.string() + ".XXXXXX";
  const int file = mkstemp(draft.data());
  if (file < 0) return {errno, std::generic_category()};
  errno = ENOSPC;  // What a short write means.
  if (write(file, contents.data(), contents.size()) != std::ssize(contents) ||
      rename(draft.c_str(), path.c_str()) != 0) {
    error = {errno, std::generic_category()};
    unlink(draft.c_str());
  }
  close(file);
  return error;
}

}  // namespace tensord::kernels
