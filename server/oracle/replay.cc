// oracle_replay: runs the memory oracle on a trace, with no daemon. Training gets its inputs here,
// so they are by construction those that the daemon will give the network.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "server/oracle/lstm.h"
#include "server/oracle/network.h"
#include "server/oracle/oracle.h"
#include "server/oracle/weights.h"

namespace tensord::oracle {
namespace {

constexpr std::string_view kUsage = R"(Usage: oracle_replay COMMAND < TRACE

A trace has a line for each batch: 7 reads that handle, -7 releases it, and +7 makes it.

  score table|FILE  The oracle's counts with that predictor, its last pattern, and its seconds
  slates            For each access: its handle, the cues, and each rule's proposals
  odds FILE         For each access: the network's log-odds for those proposals
)";

using Trace = std::vector<std::vector<Event>>;

absl::StatusOr<Trace> ReadTrace(std::istream& input) {
  Trace trace;
  for (std::string line; std::getline(input, line);) {
    if (trace.empty()) line = std::string(absl::StripPrefix(line, "\xEF\xBB\xBF"));
    std::vector<Event>& batch = trace.emplace_back();
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      Event event = {Event::Kind::kRead};
      if (word.front() == '+') event.kind = Event::Kind::kBirth;
      if (word.front() == '-') event.kind = Event::Kind::kDeath;
      if (!absl::SimpleAtoi(absl::StripPrefix(word, "-"), &event.handle) || event.handle == 0) {
        return BadFile("line {}: {} is not a handle", trace.size(), Excerpt(word));
      }
      batch.push_back(event);
    }
    batch.push_back({Event::Kind::kEndOfBatch});
  }
  return trace;
}

// Shows each slate to a function, and guesses nothing.
class Onlooker final : public Predictor {
 public:
  using Look = std::function<void(Handle latest, const Slate& slate)>;

  explicit Onlooker(Look look) : look_(std::move(look)) {}

  std::vector<Handle> Predict(const History& history, int /*count*/) override {
    slate_.Update(history);
    look_(history.Ago(0).handle, slate_);
    return {};
  }

 private:
  const Look look_;
  Slate slate_;
};

void ForEachSlate(const Trace& trace, Onlooker::Look look) {
  Oracle oracle(std::make_unique<Onlooker>(std::move(look)));
  for (const auto& batch : trace) oracle.Digest(batch);
}

absl::Status PrintSlates(const Trace& trace) {
  ForEachSlate(trace, [](Handle latest, const Slate& slate) {
    fmt::print("{}", latest);
    for (int cue = 0; cue < Slate::kCues; ++cue) fmt::print(" {:d}", slate.cues()[cue]);
    for (const auto& proposal : slate.proposals()) fmt::print(" {}", fmt::join(proposal, " "));
    fmt::print("\n");
  });
  return absl::OkStatus();
}

absl::Status PrintOdds(const Trace& trace, const std::string& path) {
  const absl::StatusOr<Network> network = Network::Load(path);
  if (!network.ok()) return network.status();
  Network::State state;
  ForEachSlate(trace, [&](Handle /*latest*/, const Slate& slate) {
    fmt::print("{}\n", fmt::join(network->Step(slate.cues(), state), " "));
  });
  return absl::OkStatus();
}

absl::Status PrintScore(const Trace& trace, const std::string& predictor) {
  const absl::StatusOr<PredictorFactory> make =
      predictor == "table" ? PredictorFactory(MakeTablePredictor) : LoadLstm(predictor);
  if (!make.ok()) return make.status();
  Oracle oracle((*make)());
  Tally total;
  size_t advised = 0;
  const auto start = std::chrono::steady_clock::now();
  for (const auto& batch : trace) {
    const Tally tally = oracle.Digest(batch);
    total.accesses += tally.accesses;
    total.predictions += tally.predictions;
    total.hits += tally.hits;
    advised += oracle.Advice().size();
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  fmt::print(R"({{"accesses": {}, "predictions": {}, "hits": {}, "advised": {}, )"
             R"("pattern": "{}", "seconds": {}}})"
             "\n",
             total.accesses, total.predictions, total.hits, advised,
             NameOf(oracle.outlook().pattern), taken.count());
  return absl::OkStatus();
}

int Run(const std::vector<std::string>& words) {
  const bool takes_predictor = words.size() == 2 && (words[0] == "score" || words[0] == "odds");
  if (!takes_predictor && words != std::vector<std::string>{"slates"}) {
    std::cerr << kUsage;
    return 2;
  }
  const absl::StatusOr<Trace> trace = ReadTrace(std::cin);
  const absl::Status status = !trace.ok()            ? trace.status()
                              : words[0] == "slates" ? PrintSlates(*trace)
                              : words[0] == "odds"   ? PrintOdds(*trace, words[1])
                                                     : PrintScore(*trace, words[1]);
  if (status.ok()) return 0;
  std::cerr << "oracle_replay: " << (trace.ok() ? words[1] : "the trace") << ": "
            << status.message() << "\n";
  return 1;
}

}  // namespace
}  // namespace tensord::oracle

int main(int argc, char** argv) { return tensord::oracle::Run({argv + 1, argv + argc}); }
