#include <algorithm>
#include <optional>

#include "server/oracle/predictor.h"

namespace tensord::oracle {
namespace {

// The latest step that was taken twice in a row, or 0. It outlasts a wrap or a stray access.
int Stride(const History& history) {
  constexpr int kReach = 6;
  for (int age = 1; age < std::min(history.size(), kReach); ++age) {
    if (history.Ago(age).step == history.Ago(age - 1).step) return history.Ago(age).step;
  }
  return 0;
}

// The latest step against the stride, or 0. A walk that runs off the end takes it again.
int WayBack(const History& history, int stride) {
  for (int age = 0; age < history.size(); ++age) {
    if (history.Ago(age).step * stride < 0) return history.Ago(age).step;
  }
  return 0;
}

class TablePredictor final : public Predictor {
 public:
  std::vector<Handle> Predict(const History& history, int count) override {
    const int stride = Stride(history);
    // While the table is right it knows more than a stride does, such as where a scan starts over.
    const bool table_first = stride == 0 || history.is_repeating();
    std::vector<Handle> guesses;
    for (Handle at = history.Ago(0).handle; std::ssize(guesses) < count; at = guesses.back()) {
      std::optional<Handle> next = table_first ? history.SuccessorOf(at) : std::nullopt;
      if (!next) next = history.roster().Walk(at, stride);
      if (!next) next = history.roster().Walk(at, WayBack(history, stride));
      if (!next) break;
      guesses.push_back(*next);
    }
    return guesses;
  }
};

}  // namespace

std::unique_ptr<Predictor> MakeTablePredictor() { return std::make_unique<TablePredictor>(); }

}  // namespace tensord::oracle
