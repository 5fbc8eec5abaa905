#include "server/oracle/lstm.h"

#include <algorithm>
#include <utility>

#include "server/oracle/network.h"
#include "server/oracle/slate.h"

namespace tensord::oracle {
namespace {

class LstmPredictor final : public Predictor {
 public:
  explicit LstmPredictor(std::shared_ptr<const Network> network) : network_(std::move(network)) {}

  std::vector<Handle> Predict(const History& history, int count) override {
    slate_.Update(history);
    const Network::Odds odds = network_->Step(slate_.cues(), state_);
    std::vector<Handle> guesses;
    for (int place = 0; place < std::min(count, Slate::kAhead); ++place) {
      const Handle guess = Likeliest(odds, place);
      if (guess == 0) break;
      guesses.push_back(guess);
    }
    return guesses;
  }

 private:
  // 0 unless some proposal is more likely than not.
  Handle Likeliest(const Network::Odds& odds, int place) const {
    Handle likeliest = 0;
    float best = 0;
    for (int rule = 0; rule < Slate::kRules; ++rule) {
      const Handle proposed = slate_.proposals()[rule][place];
      if (proposed == 0 || odds[rule * Slate::kAhead + place] <= best) continue;
      likeliest = proposed;
      best = odds[rule * Slate::kAhead + place];
    }
    return likeliest;
  }

  const std::shared_ptr<const Network> network_;
  Slate slate_;
  Network::State state_;
};

}  // namespace

absl::StatusOr<PredictorFactory> LoadLstm(const std::string& path) {
  absl::StatusOr<Network> network = Network::Load(path);
  if (!network.ok()) return network.status();
  return [shared = std::make_shared<const Network>(*std::move(network))] {
    return std::make_unique<LstmPredictor>(shared);
  };
}

}  // namespace tensord::oracle
