// Programs over batches of small coloured grids, as in ARC. docs/grid.md defines them, and
// grid/ops.h has a function for each op. tensord.h does not include this.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensord/grid/items.h"
#include "tensord/grid/ops.h"
#include "tensord/grid/values.h"
#include "tensord/session.h"

namespace tensord::grid {

struct ItemsOptions {
  // Needed if there are no values, or only failed ones.
  std::optional<Kind> kind = {};
  // By default the session's.
  std::string device = {};
};

// One upload. An error names the item.
Items FromValues(Session& session, const std::vector<Value>& values,
                 const ItemsOptions& options = {});
template <std::convertible_to<Value> T>
Items FromValues(Session& session, const std::vector<T>& values, const ItemsOptions& options = {}) {
  return FromValues(session, std::vector<Value>(values.begin(), values.end()), options);
}
// From a list of what `ParseValue` reads.
Items FromJson(Session& session, std::string_view json, const ItemsOptions& options = {});

// The values of each batch, in one round trip, or in two for more than 16 batches. Results beyond
// 2 MiB stream, which takes another: one for each such batch if there are few.
std::vector<std::vector<Value>> Fetch(const std::vector<Items>& batches,
                                      const WaitOptions& options = {});

// Ints from [n], vecs from [n, 2], or grids from [n, height, width]. With `sizes`, [n, 2], each
// grid is that much of its top left, or has failed if its size is (-1, -1).
Items FromTensor(Tensor x, std::optional<Tensor> sizes = {});

struct ToTensorOptions {
  // For failed items, and for places with no cell.
  int64_t fill = -1;
  // A height and a width. By default the least that hold every item, which are unknown sides.
  OptionalInts shape = {};
};

// int32 [n] for ints and [n, 2] for vecs. For the rest, int8 [n, height, width], with the colours
// of each item's box at the top left.
Tensor ToTensor(const Items& x, const ToTensorOptions& options = {});
// The same, with the int32 number of each cell's member in place of its colour.
Tensor Labels(const Items& sets, const ToTensorOptions& options = {});
// Booleans [n]: the items that have not failed.
Tensor Ok(const Items& x);

// The members of a batch of sets, as one batch.
struct Exploded {
  // Gives each member its set's item of `x`.
  Items Spread(Items x) const;
  // Takes a patch for each member, and gives their union for each set.
  Items Collect(Items patches, const GrowthOptions& options = {}) const;

  Items sets;
  Items members;
  // For each member, its set's position.
  Items owners;
};

Exploded Explode(Items sets);

// For each set, the union of `function(member, per_set...)` over its members. The function is
// called once, on batches.
template <typename Function, typename... PerSet>
Items Mapply(Function function, Items sets, PerSet... per_set) {
  const Exploded exploded = Explode(std::move(sets));
  return exploded.Collect(function(exploded.members, exploded.Spread(std::move(per_set))...));
}

struct CandidatesOptions {
  // Of the functions' argument.
  Kind kind = Kind::kGrid;
  // By default the session's.
  std::string device = {};
};

// Programs of up to 256 ops each, as a table that stays on the daemon.
class Candidates {
 public:
  using Function = std::function<Items(const Items&)>;

  // Calls each function once, on a stand-in. It may use the ops that work item by item, on that and
  // on plain ints and vecs. Neighbours that start with the same ops share their work.
  Candidates(Session& session, const std::vector<Function>& functions,
             const CandidatesOptions& options = {});

  int64_t size() const { return table_.shape()[0]; }
  Kind kind() const { return kind_; }
  const Tensor& table() const { return table_; }

 private:
  Tensor table_;
  Kind kind_;
};

struct ScoreOptions {
  // A candidate counts as missing every pair after its first miss, and is not run on those.
  bool until_miss = false;
  // In cells, for the result of each op.
  std::optional<int64_t> capacity = {};
};

// Booleans [candidates, pairs]: where a candidate makes the output of the input. A failed item, or
// one of another kind, matches nothing.
Tensor Score(const Candidates& candidates, const Items& inputs, const Items& outputs,
             const ScoreOptions& options = {});
// The same for candidates whose results are batches already.
Tensor Match(const Items& outputs, const std::vector<Items>& candidates);

struct Pair {
  Grid input;
  // A test pair may have none.
  std::optional<Grid> output = {};
};

struct Task {
  // Its key in a file of many, or else its file's name without the endings.
  std::string id;
  std::vector<Pair> train;
  std::vector<Pair> test;
  // The part of a collection, or the subdirectory, that it came from, such as "evaluation".
  std::string split = {};
};

struct LoadOptions {
  // If not empty, only the tasks with this.
  std::string id = {};
  std::string split = {};
};

// From a JSON file, gzipped or not, with one task, tasks by their ids, or splits of those by their
// names; or from all such files under a directory. NAME_solutions.json supplies the test outputs of
// NAME_challenges.json. In the order of splits and then ids. Errors are of the kind kFile.
std::vector<Task> LoadTasks(const std::filesystem::path& path, const LoadOptions& options = {});
// Throws unless there is exactly one.
Task LoadTask(const std::filesystem::path& path, const LoadOptions& options = {});

// A batch of grids. A missing output is a failed item.
Items Inputs(Session& session, std::span<const Pair> pairs, std::string_view device = {});
Items Outputs(Session& session, std::span<const Pair> pairs, std::string_view device = {});

}  // namespace tensord::grid
