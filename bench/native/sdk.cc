// tensord through the C++ SDK, on the daemon that TENSORD_ADDRESS names.

#include <tensord/tensord.h>

#include <bit>
#include <cstdint>
#include <optional>
#include <stdexcept>

#include "bench/native/bytes.h"
#include "bench/native/worker.h"

namespace tensord::bench {
namespace {

void Tiny(const Inputs& inputs, const Serve& serve) {
  Session session;
  const Tensor x = session.Upload(inputs[0]);
  float total = 0;
  serve({.run = [&] { total = Sum(x).Item<float>(); }, .result = [&] { return ToArray(total); }});
}

void Upload(const Inputs& inputs, const Serve& serve) {
  Session session;
  Tensor x;
  const auto release = [&] {
    x = {};
    session.Eval();
  };
  const auto upload = [&] {
    x = session.Upload(inputs[0]);
    x.Eval();
  };
  serve({.reset = release, .run = upload, .result = [&] { return x.Download(); }});
}

void Download(const Inputs& inputs, const Serve& serve) {
  Session session;
  const Tensor x = session.Upload(inputs[0]);
  std::optional<Array> array;
  serve({.reset = [&] { array.reset(); },
         .run = [&] { array = x.Download(); },
         .result = [&] { return *std::move(array); }});
}

constexpr int kOpsPerStep = 10;

// The recurrence of bench/work.py. The bits of `variant` swap the operands of additions, which
// makes another batch with the same answer.
Batch::Ref AddRecurrence(Batch& batch, const std::vector<Tensor>& inputs, int steps,
                         uint32_t variant) {
  Batch::Ref x = batch.Input(inputs[0]);
  const Batch::Ref weight = batch.Input(inputs[1]);
  const Batch::Ref bias = batch.Input(inputs[2]);
  Batch::Ref total = x;
  for (int step = 0; step < steps; ++step) {
    const auto product = batch.Add("matmul", {x, weight});
    const bool swap = (std::rotr(variant, step) & 1) != 0;
    const auto biased = batch.Add("add", {swap ? bias : product, swap ? product : bias});
    const auto hidden = batch.Add("tanh", {biased});
    const auto mean = batch.Add("mean", {hidden}, {{"axis", 0}});
    const auto weights = batch.Add("softmax", {batch.Add("subtract", {hidden, mean})});
    x = batch.Add("add", {batch.Add("multiply", {x, 0.5}), batch.Add("transpose", {weights})});
    total = batch.Add("add", {total, x});
  }
  return total;
}

template <int kOps>
void PlanAnew(const Inputs& inputs, const Serve& serve) {
  Session session;
  std::vector<Tensor> tensors;
  for (const Array& input : inputs) tensors.push_back(session.Upload(input));
  const auto misses = [&] { return session.Stats().at("plan_cache_misses"); };

  Batch batch;
  Batch::Ref total{};
  BatchResult result;
  uint32_t batches = 0;
  uint64_t misses_before = 0;
  const auto require_miss = [&] {
    if (batches > 0 && misses() == misses_before) throw std::runtime_error("a plan was cached");
  };
  const auto build = [&] {
    require_miss();
    batch = {};
    result = {};
    total = AddRecurrence(batch, tensors, kOps / kOpsPerStep, batches++);
    batch.Fetch(total);
    misses_before = misses();
  };
  const auto answer = [&] {
    require_miss();
    const Array& array = result.array(total);
    return Array(array.type(), array.bytes());
  };
  serve({.reset = build, .run = [&] { result = session.Run(batch); }, .result = answer});
}

}  // namespace
}  // namespace tensord::bench

int main(int argc, char** argv) {
  using namespace tensord::bench;
  std::map<std::string, Case> cases = {{"tiny", Tiny},
                                       {"upload", Upload},
                                       {"download", Download},
                                       {"plan-2000", PlanAnew<2'000>},
                                       {"plan-20000", PlanAnew<20'000>}};
  cases.merge(ByteCases());
  return WorkerMain(argc, argv, cases);
}
