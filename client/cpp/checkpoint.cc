// A model, and with it all that training needs to resume. docs/training.md describes the format.
#include <charconv>

#include "client/cpp/files/format.h"
#include "client/cpp/readback.h"
#include "client/cpp/trace.h"
#include "tensord/files.h"
#include "tensord/ops.h"
#include "tensord/optim.h"

namespace tensord {
namespace client {
namespace {

constexpr char kCheckpointVersion[] = "1";
constexpr char kOptimizerPrefix[] = "optimizer/";
constexpr char kVersionKey[] = "tensord.checkpoint";
constexpr char kOptimizerKey[] = "tensord.optimizer";
constexpr char kRandomKey[] = "tensord.random";

}  // namespace

// The tensors that a file holds or fills, by their names there.
class Checkpoint {
 public:
  // The optimiser may be null. Only `Load` writes to either.
  Checkpoint(TreeView model, const optim::Optimizer* optimizer) : optimizer_(optimizer) {
    if (NamedTensors(model).empty()) Reject(ErrorKind::kType, "the model holds no tensor");
    for (const Leaf& leaf : model.Flatten().leaves) {
      if (leaf.path.starts_with(kOptimizerPrefix)) {
        Reject(ErrorKind::kValue, "names such as {:?} are reserved for the optimiser", leaf.path);
      }
      tensors_[leaf.path] = leaf.tensor;
    }
    if (optimizer == nullptr) return;
    for (const Leaf& leaf : TreeView(optimizer->state_).Flatten().leaves) {
      tensors_[kOptimizerPrefix + leaf.path] = leaf.tensor;
    }
  }

  void Save(const std::filesystem::path& path) const {
    // Readers from Hugging Face ask for the first entry, which names PyTorch's layouts.
    Metadata metadata = {{"format", "pt"}, {kVersionKey, kCheckpointVersion}};
    if (optimizer_ != nullptr) {
      metadata[kOptimizerKey] = optimizer_->kind_;
      metadata[kRandomKey] = std::to_string(core().generator().state.load());
    }
    std::vector<Tensor> values;
    values.reserve(tensors_.size());
    for (const auto& [name, tensor] : tensors_) values.push_back(*tensor);
    const std::vector<Array> arrays =
        Readback(core(), values, Readback::Want::kElements, Readback::Waiter::kCaller, {})
            .Collect();
    NamedArrays named;
    const Array* array = arrays.data();
    for (const auto& [name, tensor] : tensors_) named.emplace(name, array++);
    StageSafetensors(path, named, metadata).Commit();
  }

  void Load(const std::filesystem::path& path) const {
    Trace::Forbid("load a checkpoint");
    TensorFile file(path);
    const std::optional<uint64_t> random = InFile(path, [&] { return Check(file); });
    for (const auto& entry : tensors_) {
      const TensorType& stored = file.type(entry.first);
      InFile(path, [&] { RequireFit(entry.first, stored, entry.second->type()); });
    }
    std::vector<Tensor> values;
    for (const auto& [name, tensor] : tensors_) {
      const Array array = file.Read(name);
      Tensor value = core().Upload(array.type(), array.bytes(), {.device = tensor->device()});
      if (value.dtype() != tensor->dtype()) value = Astype(std::move(value), tensor->dtype());
      values.push_back(std::move(value));
    }
    Readback(core(), values, Readback::Want::kStatus, Readback::Waiter::kCaller, {}).Check();
    auto value = values.begin();
    for (const auto& [name, tensor] : tensors_) *tensor = *value++;
    if (random) core().generator().state = *random;
  }

 private:
  Core& core() const { return *Value::Of(*tensors_.begin()->second).core; }

  // The metadata and the names. Gives the random state, if there is an optimiser to resume.
  std::optional<uint64_t> Check(const TensorFile& file) const {
    Metadata metadata = file.metadata();
    if (const auto version = metadata.find(kVersionKey);
        version != metadata.end() && version->second != kCheckpointVersion) {
      Reject(ErrorKind::kFile, "is a checkpoint of version {}, but this client reads version {}",
             Excerpt(version->second), kCheckpointVersion);
    }
    if (optimizer_ != nullptr && !metadata.contains(kOptimizerKey)) {
      Reject(ErrorKind::kFile, "holds no optimiser's state; load it without an optimiser");
    }
    if (optimizer_ != nullptr && metadata[kOptimizerKey] != optimizer_->kind_) {
      Reject(ErrorKind::kFile, "holds the state of {}, but the optimiser is {:?}",
             Excerpt(metadata[kOptimizerKey]), optimizer_->kind_);
    }
    RequireNames(file.names());
    if (optimizer_ == nullptr) return std::nullopt;
    const std::string& text = metadata[kRandomKey];
    uint64_t state = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), state);
    if (error != std::errc() || end != text.data() + text.size()) {
      Reject(ErrorKind::kFile, "has a damaged header: {} must be a number below 2^64", kRandomKey);
    }
    return state;
  }

  void RequireNames(const std::vector<std::string>& sorted) const {
    for (const auto& [name, tensor] : tensors_) {
      if (std::ranges::binary_search(sorted, name)) continue;
      Reject(ErrorKind::kFile, "does not fit: it lacks {}", Excerpt(name));
    }
    for (const std::string& name : sorted) {
      const bool ignored = optimizer_ == nullptr && name.starts_with(kOptimizerPrefix);
      if (ignored || tensors_.contains(name)) continue;
      Reject(ErrorKind::kFile, "does not fit: the model has no place for its {}", Excerpt(name));
    }
  }

  static void RequireFit(const std::string& name, const TensorType& stored,
                         const TensorType& wanted) {
    const bool floats = IsFloating(stored.dtype) && IsFloating(wanted.dtype);
    if (stored.shape == wanted.shape && (floats || stored.dtype == wanted.dtype)) return;
    Reject(ErrorKind::kFile, "does not fit: its {} is {}, but the model's is {}", Excerpt(name),
           ToString(stored), ToString(wanted));
  }

  const optim::Optimizer* optimizer_;
  std::map<std::string, Tensor*> tensors_;
};

}  // namespace client

void SaveCheckpoint(const std::filesystem::path& path, TreeView model) {
  client::Checkpoint(model, nullptr).Save(path);
}

void SaveCheckpoint(const std::filesystem::path& path, TreeView model,
                    const optim::Optimizer& optimizer) {
  client::Checkpoint(model, &optimizer).Save(path);
}

void LoadCheckpoint(const std::filesystem::path& path, TreeRef model) {
  client::Checkpoint(model, nullptr).Load(path);
}

void LoadCheckpoint(const std::filesystem::path& path, TreeRef model, optim::Optimizer& optimizer) {
  client::Checkpoint(model, &optimizer).Load(path);
}

}  // namespace tensord
