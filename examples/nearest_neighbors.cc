// Finds the k rows of a matrix that lie nearest to each query, by Euclidean distance.
#include <tensord/tensord.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using tensord::Array;
using tensord::DType;
using tensord::Range;
using tensord::Tensor;

constexpr char kUsage[] =
    "usage: nearest_neighbors POINTS.npy [QUERIES.npy] [-k COUNT]\n"
    "Each row is a point. Without QUERIES, the first five points are the queries.\n"
    "TENSORD_ADDRESS names the daemon; COUNT is 5 by default.\n";

// Queries go in blocks of about this many distances, which bounds the daemon's memory.
constexpr int64_t kBlockDistances = 1 << 24;

struct Arguments {
  std::vector<std::string> files;
  int64_t k = 5;
};

Arguments Parse(const std::vector<std::string>& words) {
  Arguments arguments;
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] != "-k") {
      if (words[i].starts_with('-')) return {};
      arguments.files.push_back(words[i]);
      continue;
    }
    const std::string count = ++i < words.size() ? words[i] : "";
    const char* end = count.data() + count.size();
    const auto parsed = std::from_chars(count.data(), end, arguments.k);
    if (parsed.ec != std::errc() || parsed.ptr != end || arguments.k < 1) return {};
  }
  return arguments;
}

// In float64, which holds any dtype's distances well enough to rank them.
Tensor UploadRows(tensord::Session& session, const Array& rows, const std::string& what) {
  if (rows.shape().size() != 2 || rows.size() == 0) {
    throw std::invalid_argument("the " + what + " must be a matrix with a row for each, but are " +
                                ToString(rows.type()));
  }
  return Astype(session.Upload(rows), DType::kFloat64);
}

// Two tensors for each block of queries: its neighbours' rows, and their distances.
std::vector<Tensor> Search(const Tensor& points, const Tensor& queries, int64_t k) {
  std::vector<Tensor> results;
  const int64_t block = std::max<int64_t>(kBlockDistances / points.shape()[0], 1);
  for (int64_t first = 0; first < queries.shape()[0]; first += block) {
    const Tensor some = queries.At({Range{first, first + block}});
    // Never stored: it fuses into the sum. A matrix product would cancel far from the origin.
    const Tensor offsets = Reshape(some, {some.shape()[0], 1, -1}) - points;
    const auto [nearness, rows] = TopK(-Sum(offsets * offsets, {.axis = -1}), k);
    results.push_back(rows);
    results.push_back(Sqrt(-nearness));
  }
  return results;
}

// 0 for a tensor of finite numbers, and NaN for any other.
Tensor Taint(const Tensor& x) { return Sum(x * 0); }

void Run(const Arguments& arguments) {
  std::vector<Array> files;
  files.reserve(arguments.files.size());
  for (const std::string& path : arguments.files) files.push_back(tensord::Load(path));
  tensord::Session session;
  const auto start = std::chrono::steady_clock::now();

  const Tensor points = UploadRows(session, files[0], "points");
  const Tensor queries =
      files.size() > 1 ? UploadRows(session, files[1], "queries") : points.At({Range{0, 5}});
  if (queries.shape()[1] != points.shape()[1]) {
    throw std::invalid_argument("the points have " + std::to_string(points.shape()[1]) +
                                " columns, but the queries " + std::to_string(queries.shape()[1]));
  }
  const int64_t k = std::min(arguments.k, points.shape()[0]);
  Tensor taint = Taint(points) + Taint(queries);
  std::vector<Tensor> wanted = Search(points, queries, k);
  for (size_t i = 1; i < wanted.size(); i += 2) taint += Taint(wanted[i]);
  wanted.push_back(taint);
  const std::vector<Array> results = session.Download(wanted);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  if (results.back().values<double>()[0] != 0) {
    throw std::invalid_argument(
        "the data holds NaN, an infinity, or points too far apart to measure");
  }

  int64_t query = 0;
  for (size_t block = 0; block + 1 < results.size(); block += 2) {
    const auto rows = results[block].values<int64_t>();
    const auto distances = results[block + 1].values<double>();
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      if (i % k == 0) std::cout << "query " << query++ << ":";
      std::cout << " " << rows[i] << " (" << distances[i] << ")" << (i % k == k - 1 ? "\n" : "");
    }
  }
  const tensord::Counters stats = session.Stats();
  std::cout << "time: " << time.count() << " ms on " << session.device()
            << ", round trips: " << stats.at("round_trips")
            << ", bytes up: " << stats.at("bytes_uploaded")
            << ", bytes down: " << stats.at("bytes_downloaded") << "\n";
}

}  // namespace

int main(int argc, char** argv) try {
  const Arguments arguments = Parse({argv + 1, argv + argc});
  if (arguments.files.empty() || arguments.files.size() > 2) {
    std::cerr << kUsage;
    return 2;
  }
  Run(arguments);
  if (!std::cout.flush()) throw std::runtime_error("cannot write the answer");
} catch (const std::exception& error) {
  std::cerr << "nearest_neighbors: " << error.what() << "\n";
  return 1;
}
