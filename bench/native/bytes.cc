#include "bench/native/bytes.h"

#include <tensord/tensord.h>

#include <cstdint>
#include <utility>

namespace tensord::bench {
namespace {

constexpr int kQueuedCalls = 32;

using Writer = std::function<Tensor(Tensor a, const Tensor& b, int64_t size)>;
using Reader = std::function<Tensor(const Tensor& a, const Tensor& b, int64_t offset, int64_t n)>;

// Moving twice is not moving once, so a move is never queued, and starts from the old bytes.
Case Writing(const Writer& write, int calls, bool moves = false) {
  return [=](const Inputs& inputs, const Serve& serve) {
    Session session;
    Tensor a = session.Upload(inputs[0]);
    const Tensor old = session.Upload(inputs[0]);
    const Tensor b = session.Upload(inputs[1]);
    const int64_t size = a.size();
    const auto restore = [&] {
      if (!moves) return;
      a = mem::Memcpy(std::move(a), 0, old, 0, size);
      a.Eval();
    };
    const auto run = [&] {
      for (int call = 0; call < calls; ++call) a = write(std::move(a), b, size);
      a.Eval();
    };
    serve({restore, run, [&] { return a.Download(); }, calls});
  };
}

Case Moving(const std::function<int64_t(int64_t size)>& distance) {
  const auto move = [=](const Tensor& a, const Tensor& /*b*/, int64_t size) {
    return mem::Memmove(a, distance(size), a, 0, size - distance(size));
  };
  return Writing(move, 1, true);
}

// Each call starts one byte further on, or the daemon would merge them.
Case Reading(const Reader& read, int calls) {
  return [=](const Inputs& inputs, const Serve& serve) {
    Session session;
    const Tensor a = session.Upload(inputs[0]);
    const Tensor b = session.Upload(inputs[1]);
    std::vector<Tensor> results;
    const auto run = [&] {
      for (int at = 0; at < calls; ++at) results.push_back(read(a, b, at, a.size() - at));
      session.Eval(results);
    };
    serve({[&] { results.clear(); }, run, [&] { return results[0].Download(); }, calls});
  };
}

Reader Reducing(decltype(mem::ArraySum)* reduce, DType dtype, int64_t term_bytes) {
  return [=](const Tensor& a, const Tensor& /*b*/, int64_t offset, int64_t n) {
    return reduce(a, offset + 1, (n - 1) / term_bytes, dtype);
  };
}

std::map<std::string, Case> CasesOf(int calls) {
  using Bytes = const Tensor&;
  const auto set = [](Tensor a, Bytes, int64_t n) { return mem::Memset(std::move(a), 0, 7, n); };
  const auto copy = [](Tensor a, Bytes b, int64_t n) {
    return mem::Memcpy(std::move(a), 0, b, 0, n);
  };
  const auto length = [](Bytes a, Bytes, int64_t at, int64_t) { return mem::Strlen(a, at); };
  const auto order = [](Bytes a, Bytes b, int64_t at, int64_t) {
    return mem::Strcmp(a, at, b, at);
  };
  const auto compare = [](Bytes a, Bytes b, int64_t at, int64_t n) {
    return mem::Memcmp(a, at, b, at, n);
  };
  return {{"memset", Writing(set, calls)},
          {"memcpy", Writing(copy, calls)},
          {"memmove", Moving([](int64_t) { return 3; })},
          {"memmove-far", Moving([](int64_t size) { return size / 64 + 3; })},
          {"strlen", Reading(length, calls)},
          {"strcmp", Reading(order, calls)},
          {"memcmp", Reading(compare, calls)},
          {"array-sum", Reading(Reducing(mem::ArraySum, DType::kInt32, 4), calls)},
          {"array-min", Reading(Reducing(mem::ArrayMin, DType::kFloat32, 4), calls)},
          {"array-max", Reading(Reducing(mem::ArrayMax, DType::kInt16, 2), calls)}};
}

}  // namespace

std::map<std::string, Case> ByteCases() {
  std::map<std::string, Case> cases = CasesOf(1);
  for (const auto& [name, queued] : CasesOf(kQueuedCalls)) cases[name + "-queued"] = queued;
  return cases;
}

}  // namespace tensord::bench
