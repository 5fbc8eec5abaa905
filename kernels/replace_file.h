#pragma once

#include <filesystem>
#include <string_view>
#include <system_error>

namespace tensord::kernels {

// In one step, with a file that only this user can read. A failure leaves the old one.
std::error_code ReplaceFile(const std::filesystem::path& path, std::string_view contents);

}  // namespace tensord::kernels
