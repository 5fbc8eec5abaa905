// BATCH.json: a batch with names in place of handles.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "tensord/batch.h"
#include "tensord/session.h"

namespace tensord::cli {

// The values that names stand for.
using Scope = std::map<std::string, Batch::Ref>;

struct Step {
  std::string op;
  std::vector<std::variant<std::string, Scalar>> args;
  Attributes attrs;
  std::string device;
  std::vector<std::string> out;
};

struct Program {
  // Checks the file's form, and leaves its ops to the daemon. There is at least one step.
  static Program Read(const std::string& path);

  // Throws unless each name is defined before it is read, and each input is used.
  void CheckNames(const std::vector<std::string>& inputs,
                  const std::vector<std::string>& outputs) const;

  // Turns a number into its name where the op takes a choice, as for `"ord": 1` or `"inf"`.
  void SpellChoices(const Session& session);

  // `scope` comes with the inputs, and leaves with each name's last value.
  void AddTo(Batch& batch, Scope& scope) const;

  std::string path;
  std::vector<Step> steps;
};

}  // namespace tensord::cli
