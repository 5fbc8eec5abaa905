#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tensord::cli {

std::string RandomToken();
// As the daemon's config has it.
std::string HashOf(std::string_view token);

// Never over another file, which may hold the only copy of a secret.
void WriteNewFile(const std::filesystem::path& path, std::string_view text, bool is_secret);

}  // namespace tensord::cli
