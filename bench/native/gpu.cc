// The GPU rows that run through the C++ SDK. All compute `Layers` of bench/gpu/work.py.

#include <fmt/format.h>
#include <tensord/tensord.h>

#include <algorithm>
#include <cstdint>
#include <future>
#include <stdexcept>

#include "bench/native/worker.h"

namespace tensord::bench {
namespace {

constexpr int kReplaySteps = 100;
constexpr int kPipelineSteps = 16;
constexpr int kPipelineParts = 8;

Batch::Ref AddLayers(Session& /*session*/, Batch& batch, Batch::Ref x, Batch::Ref weight) {
  for (int step = 0; step < kReplaySteps; ++step) {
    x = batch.Add("tanh", {batch.Add("matmul", {x, weight})});
  }
  return x;
}

Batch::Ref AddStoredLayers(Session& session, Batch& batch, Batch::Ref x, Batch::Ref weight) {
  Batch body;
  const Batch::Ref first = body.Parameter("x");
  const Batch::Ref last = AddLayers(session, body, first, body.Parameter("weight"));
  return batch.Add("call", {x, weight}, {{"program", session.Define(body, {last})}});
}

template <auto kAdd>
void Replay(const Inputs& inputs, const Serve& serve) {
  Session session;
  Batch batch;
  const Batch::Ref first = batch.Input(session.Upload(inputs[0]));
  const Batch::Ref x = kAdd(session, batch, first, batch.Input(session.Upload(inputs[1])));
  batch.Keep(x);

  BatchResult result;
  uint64_t runs = 0;
  const auto release = [&] { result = {}; };
  const auto run = [&] {
    result = session.Run(batch);
    ++runs;
  };
  // The daemon builds a graph only once a plan has repeated.
  for (int warm_up = 0; warm_up < 8; ++warm_up) {
    release();
    run();
  }
  runs = 0;
  const Daemon daemon;
  const Counters before = daemon.Stats();

  const auto answer = [&] {
    const Counters now = daemon.Stats();
    const uint64_t launches = now.at("kernel_launches") - before.at("kernel_launches");
    const uint64_t replays = now.at("graph_replays") - before.at("graph_replays");
    if (launches != runs * 2 * kReplaySteps || replays != runs) {
      throw std::runtime_error(
          fmt::format("{} runs made {} launches and {} graph replays", runs, launches, replays));
    }
    return result.tensor(x).Download();
  };
  serve({.reset = release, .run = run, .result = answer});
}

// Sends the parts of a matrix up, through the layers, and down.
class Pipeline {
 public:
  explicit Pipeline(const Inputs& inputs)
      : matrix_(inputs[0]), weight_(session_.Upload(inputs[1])) {}

  void Reset() {
    results_.clear();
    parts_.clear();
    const TensorType type = {matrix_.dtype(),
                             {matrix_.shape()[0] / kPipelineParts, matrix_.shape()[1]}};
    for (size_t part = 0; part < kPipelineParts; ++part) {
      parts_.emplace_back(type, matrix_.bytes().subspan(part * type.nbytes(), type.nbytes()));
    }
    session_.Sync();
  }

  void RunOneByOne() {
    for (Array& part : parts_) {
      const Array sent = std::move(part);  // Freed while the clock runs, as in RunOverlapped.
      results_.push_back(Layers(session_.Upload(sent)).Download());
    }
  }

  void RunOverlapped() {
    std::vector<std::future<Array>> downloads;
    for (Array& part : parts_) {
      const Tensor y = Layers(upload_.UploadAsync(std::move(part)));
      session_.Flush();
      downloads.push_back(download_.DownloadAsync(y));
    }
    for (std::future<Array>& download : downloads) results_.push_back(download.get());
  }

  Array Result() const {
    Array whole(matrix_.type());
    auto end = whole.bytes().begin();
    for (const Array& part : results_) end = std::ranges::copy(part.bytes(), end).out;
    return whole;
  }

 private:
  Tensor Layers(Tensor x) const {
    for (int step = 0; step < kPipelineSteps; ++step) x = Tanh(Matmul(std::move(x), weight_));
    return x;
  }

  Session session_;
  Stream upload_ = session_.CreateStream();
  Stream download_ = session_.CreateStream();
  const Array& matrix_;
  Tensor weight_;
  std::vector<Array> parts_;
  std::vector<Array> results_;
};

template <void (Pipeline::*kRun)()>
void Piped(const Inputs& inputs, const Serve& serve) {
  Pipeline pipeline(inputs);
  serve({.reset = [&] { pipeline.Reset(); },
         .run = [&] { (pipeline.*kRun)(); },
         .result = [&] { return pipeline.Result(); }});
}

}  // namespace
}  // namespace tensord::bench

int main(int argc, char** argv) {
  using namespace tensord::bench;
  return WorkerMain(argc, argv,
                    {{"replay", Replay<AddLayers>},
                     {"replay-stored", Replay<AddStoredLayers>},
                     {"one-by-one", Piped<&Pipeline::RunOneByOne>},
                     {"overlapped", Piped<&Pipeline::RunOverlapped>}});
}
