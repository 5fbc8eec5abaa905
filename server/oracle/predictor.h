#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "server/oracle/history.h"

namespace tensord::oracle {

// Guesses where one session goes next. The oracle scores the guesses, and decides whether to act
// on them. Used from one thread at a time.
class Predictor {
 public:
  virtual ~Predictor() = default;

  // Called once after each access, which is `history.Ago(0)`. Returns up to `count` tensors, in the
  // order in which they will be read: fewer, or none, where it has no idea.
  virtual std::vector<Handle> Predict(const History& history, int count) = 0;
};

// Makes one for each session. Thread-safe.
using PredictorFactory = std::function<std::unique_ptr<Predictor>()>;

// Follows a stride, or the successor table.
std::unique_ptr<Predictor> MakeTablePredictor();

}  // namespace tensord::oracle
