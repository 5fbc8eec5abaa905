// JSON as people write it. As in format.h, errors leave it to the caller to name the file.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace tensord::client {

// Takes a byte order mark and comments. Refuses a repeated key, and deep nesting.
nlohmann::json ParseJson(std::string_view text);

// Short and escaped, for a message.
std::string Show(const nlohmann::json& value);

}  // namespace tensord::client
