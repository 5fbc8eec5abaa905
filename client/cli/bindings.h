// What follows --in and --out.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tensord/files.h"

namespace tensord::cli {

// NAME=FILE, NAME=FILE:KEY or NAME=DTYPE[SHAPE]. Reads the file's header alone.
struct Source {
  static Source Parse(const std::string& text);
  // From FILE or FILE:KEY.
  static Source Open(const std::string& name, const std::string& file);

  std::string name;
  TensorType type = {};
  // None for a bare type.
  std::optional<TensorFile> file = {};
  std::string key = {};
};

// NAME, NAME=FILE or NAME=FILE:KEY.
struct Sink {
  // Throws now for a destination that could not work, rather than after the run.
  static std::vector<Sink> Parse(const std::vector<std::string>& texts);
  // Likewise, from FILE or FILE:KEY.
  static Sink To(const std::string& name, const std::string& file);
  // `texts` are what each was made from.
  static void RequireDistinct(const std::vector<Sink>& sinks,
                              const std::vector<std::string>& texts);

  std::string name;
  // Empty for a result that is printed.
  std::filesystem::path path = {};
  std::string key = {};
  // Its name is not one that --out takes.
  bool is_positional = false;
};

// Replaces no file until all are written in full.
void WriteFiles(const std::vector<Sink>& sinks, const NamedArrays& results);

}  // namespace tensord::cli
