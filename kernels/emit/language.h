// How a GPU language words the few things that a printed program says. The phrases are format
// strings, whose arguments the comments list. N is an instruction, and M an operand.
#pragma once

#include <string>
#include <string_view>

#include "kernels/ir/kernel.h"

namespace tensord::kernels::emit {

struct Language {
  std::string_view (*type)(ir::DType dtype);
  // A kScalar other than an index check, on these arguments. `from` is the dtype of the first.
  std::string (*call)(const ir::Instruction& step, ir::DType from, std::string_view arguments);
  // The type of a reduction's state.
  std::string (*state)(ir::ReduceOp op, ir::DType term);

  // The heads of the functions that skeletons declare.
  std::string_view tile_function;  // Type.
  std::string_view index_function;
  std::string_view finish_function;  // N of the reduction.
  std::string_view row_function;

  // Expressions.
  std::string_view scalar;  // M.
  std::string_view load;    // M, and `site` or `tile`.
  std::string_view gather;  // M, `site` or `tile`, and the index.
  std::string_view check;   // M, and the arguments.
  std::string_view site_exists;
  std::string_view lane_exists;  // For the lane `i`.
  std::string_view merge_team;   // N.

  // Statements.
  std::string_view declare_check;  // M. It may be empty.
  std::string_view declare_lanes;  // Type and name.
  std::string_view declare_store;  // Type and name.
  std::string_view define_loaded;  // Type, name and value.
  std::string_view start_state;    // Type and N.
  std::string_view take_round;
  std::string_view store;  // `site` or `tile`, and the value.
  std::string_view leave_to_leader;
};

extern const Language kCuda;
extern const Language kGlsl;

}  // namespace tensord::kernels::emit
