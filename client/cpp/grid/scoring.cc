// Tables of candidate programs, and which of them give which outputs.
#include <algorithm>
#include <array>
#include <map>

#include "client/cpp/grid/home.h"
#include "client/cpp/reject.h"
#include "tensord/grid.h"

namespace tensord::grid {
namespace {

using client::Expression;
using client::Home;
using client::Reject;

// An op's code, and three operands. Each is a number's kind and its two parts, or kEarlierStep and
// a register: 0 for the input, or i + 1 for step i.
using CandidateStep = std::array<int32_t, 10>;
constexpr int32_t kEarlierStep = 3;

// Lists the ops that an expression needs, each distinct one once.
class StepWriter {
 public:
  explicit StepWriter(const Items& input) : registers_{{Expression::Of(input), 0}} {}

  // The result is the last step's, or with none the input.
  std::vector<CandidateStep> Write(const Items& result) && {
    RegisterOf(result);
    return std::move(steps_);
  }

 private:
  int32_t RegisterOf(const Items& items) {
    const Expression* expression = Expression::Of(items);
    if (const auto known = registers_.find(expression); known != registers_.end()) {
      return known->second;
    }
    if (expression == nullptr || expression->op == nullptr) {
      Reject(ErrorKind::kType,
             "has a value of the kind {} from outside; it may hold only ops on its argument and on "
             "plain ints and vecs. Run it on the inputs, and give its result to Match",
             Name(items.kind()));
    }
    const CandidateStep step = StepOf(*expression);
    const auto position = std::ranges::find(steps_, step) - steps_.begin();
    if (position == std::ssize(steps_)) steps_.push_back(step);
    if (position == client::kMaxSteps) {
      client::ThrowExhausted("has more than {} ops", client::kMaxSteps);
    }
    return registers_[expression] = position + 1;
  }

  CandidateStep StepOf(const Expression& call) {
    if (call.op->step_code == 0) {
      Reject(ErrorKind::kType, "{} does not work item by item", call.op->name);
    }
    if (call.capacity) {
      Reject(ErrorKind::kType, "{} has no capacity of its own here; Score has one", call.op->name);
    }
    CandidateStep step = {call.op->step_code};
    int32_t* next = &step[1];
    for (const Items& operand : call.operands) next = std::ranges::copy(WordsOf(operand), next).out;
    return step;
  }

  std::array<int32_t, 3> WordsOf(const Items& operand) {
    const Value& value = Expression::Of(operand)->value;
    const auto kind = static_cast<int32_t>(operand.kind());
    if (const int* number = std::get_if<int>(&value)) return {kind, *number, *number};
    if (const Vec* vec = std::get_if<Vec>(&value)) return {kind, vec->row, vec->column};
    return {kEarlierStep, RegisterOf(operand), 0};
  }

  std::map<const Expression*, int32_t> registers_;
  std::vector<CandidateStep> steps_;
};

}  // namespace

Candidates::Candidates(Session& session, const std::vector<Function>& functions,
                       const CandidatesOptions& options)
    : kind_(options.kind) {
  const Items input = Expression::Wrap(kind_, {});
  std::vector<std::vector<CandidateStep>> programs;
  programs.reserve(functions.size());
  int64_t longest = 1;
  try {
    for (const Function& function : functions) {
      if (!function) Reject(ErrorKind::kType, "is an empty function");
      programs.push_back(StepWriter(input).Write(function(input)));
      longest = std::max(longest, std::ssize(programs.back()));
    }
  } catch (const Error& error) {
    throw Error(error.code(), error.kind(),
                fmt::format("candidate {}: {}", programs.size(), error.what()));
  }
  std::vector<CandidateStep> table(programs.size() * longest);
  for (size_t i = 0; i < programs.size(); ++i) std::ranges::copy(programs[i], &table[i * longest]);
  table_ = session.UploadBytes(
      {DType::kInt32, {std::ssize(programs), longest, std::tuple_size_v<CandidateStep>}},
      std::as_bytes(std::span(table)), {.device = options.device});
}

Tensor Score(const Candidates& candidates, const Items& inputs, const Items& outputs,
             const ScoreOptions& options) {
  constexpr std::string_view kOp = "grid_score";
  client::CheckKind(kOp, {"inputs", client::AnyOf(candidates.kind())}, inputs);
  client::CheckCovers(kOp, "inputs", inputs, outputs.known_size(), "outputs");
  client::CheckCapacity(kOp, options.capacity);
  Attributes attributes = {{"until_miss", options.until_miss}};
  if (options.capacity) attributes.emplace("capacity", *options.capacity);
  Home home(candidates.table());
  const Operand operands[] = {candidates.table(), home.Bind(inputs), home.Bind(outputs)};
  return home.Record(kOp, operands, attributes,
                     {DType::kBool, {candidates.size(), outputs.known_size()}});
}

Tensor Match(const Items& outputs, const std::vector<Items>& candidates) {
  constexpr std::string_view kOp = "grid_match";
  // An op's operands are limited.
  constexpr size_t kMaxPerOp = 4000;
  const int64_t pairs = outputs.known_size();
  Home home = Expression::Of(outputs) == nullptr ? Home(outputs.rows()) : Home::Of(kOp, candidates);
  std::vector<Operand> parts;
  size_t next = 0;
  do {
    std::vector<Operand> operands = {home.Bind(outputs)};
    for (; next < candidates.size() && operands.size() <= kMaxPerOp; ++next) {
      client::CheckCovers(kOp, fmt::format("candidate {}", next), candidates[next], pairs,
                          "outputs");
      operands.push_back(home.Bind(candidates[next]));
    }
    parts.emplace_back(
        home.Record(kOp, operands, {}, {DType::kBool, {std::ssize(operands) - 1, pairs}}));
  } while (next < candidates.size());
  if (parts.size() == 1) return *parts[0].tensor();
  return home.Record("concat", parts, {}, {DType::kBool, {std::ssize(candidates), pairs}});
}

}  // namespace tensord::grid
