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
  // The attributes that name programs.
  std::map<std::string, std::string> programs;
  std::string device;
  std::vector<std::string> out;
};

// An entry of "programs".
struct Definition {
  std::string name;
  std::vector<std::string> params;
  std::vector<Step> steps;
  std::vector<std::string> results;
};

struct Script {
  // Checks the file's form and its programs' names, and leaves its ops to the daemon. There is at
  // least one step.
  static Script Read(const std::string& path);

  // Throws unless each name is defined before it is read, and each input is used.
  void CheckNames(const std::vector<std::string>& inputs,
                  const std::vector<std::string>& outputs) const;

  // Defines the programs in the session. `scope` comes with the inputs, and leaves with each name's
  // last value.
  void AddTo(Session& session, Batch& batch, Scope& scope) const;

  std::string path;
  std::vector<Definition> programs;
  std::vector<Step> steps;
};

}  // namespace tensord::cli
