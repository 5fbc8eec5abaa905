#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <future>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensord/array.h"
#include "tensord/batch.h"
#include "tensord/daemon.h"
#include "tensord/names.h"
#include "tensord/stream.h"
#include "tensord/tensor.h"
#include "tensord/types.h"

namespace tensord {

namespace client {
class Core;
}

struct SessionOptions {
  // Where tensors go unless they say otherwise. On "auto" the daemon runs each step on a GPU or the
  // CPU. Any other name pins the work: a device such as "cuda:1", or the least loaded of a kind
  // such as "cuda". By default the config file's, or else the daemon's.
  std::string device = {};
  // For floats whose dtype nothing names. By default the config file's, or else float32.
  std::optional<DType> dtype = {};
  // For every wait that names none. By default a wait ends only if the daemon is out of reach.
  std::optional<std::chrono::milliseconds> timeout = {};
  // How long the daemon keeps the tensors once the connection is lost; 0 takes its default.
  std::chrono::milliseconds lease = {};
  // How long a wait bears with a daemon that it cannot reach, before it throws kUnavailable.
  std::chrono::milliseconds reconnect_timeout = std::chrono::seconds(30);
  // Run every primitive as its own kernel, for debugging.
  bool unoptimized = false;
  // Lets a GPU round the operands of float32 products to 10 bits of mantissa, for speed.
  bool tf32 = false;
};

// Which ops become which kernel, on which device.
struct Plan {
  std::string text;
  std::string graphviz;
};

// A set of tensors on one daemon, and the ops recorded on them. Thread-safe.
//
// Work goes to the calling thread's current stream: that of its innermost `StreamScope`, or else
// the session's default one. Where a call takes a device, a kind such as "cuda" means the one that
// the session works on if it is of that kind, and else the first that is. With no GPU, "auto" means
// "cpu".
class Session {
 public:
  explicit Session(const ConnectOptions& connect = {}, const SessionOptions& options = {});
  Session(Session&&) noexcept = default;
  Session& operator=(Session&& other) noexcept;
  ~Session() { Close(); }

  // Frees the session on the daemon at once, and ends the waits and transfers in progress with
  // kCancelled. Tensors may outlive this: they keep their types, and any other use throws.
  void Close() noexcept;

  // Such as "auto", "cuda:0" or "cpu".
  const std::string& device() const;
  // The daemon's, which "auto" is not among. `Daemon::Info` describes them.
  const std::vector<std::string>& devices() const;
  // The default for floats.
  DType dtype() const;
  // Nothing if the daemon has no such op. It does not wait.
  std::optional<OpInfo> FindOp(std::string_view name) const;

  // Fixes the later draws of random ops and programs that name no seed. Until then they are fresh.
  void Seed(uint64_t seed);

  // Throws if the session has as many as the daemon allows.
  Stream CreateStream();

  // Each has read the elements by the time it returns. Up to 1 MiB rides in the next batch, with
  // no wait; more is streamed now.
  Tensor UploadBytes(TensorType type, std::span<const std::byte> bytes,
                     const UploadOptions& options = {});
  Tensor Upload(const Array& array, const UploadOptions& options = {}) {
    return UploadBytes(array.type(), array.bytes(), options);
  }
  // From a std::vector, a std::span or the like.
  template <typename Values, Element T = typename Values::value_type>
  Tensor Upload(const Values& values, Shape shape, const UploadOptions& options = {}) {
    return UploadBytes({DTypeOf<T>(), std::move(shape)}, std::as_bytes(std::span<const T>(values)),
                       options);
  }
  template <typename Values, Element T = typename Values::value_type>
  Tensor Upload(const Values& values) {
    return Upload(values, {std::ssize(values)});
  }

  // Returns after at most one round trip, which the timeout is for, with a tensor that is usable at
  // once; the bytes follow in the background. If they fail to arrive, so does what reads them, and
  // `Sync` throws. It first waits if the stream has over 256 MiB still to send.
  Tensor UploadAsync(Array array, const UploadOptions& options = {});
  // As `Tensor::DownloadAsync`.
  std::future<Array> DownloadAsync(const Tensor& tensor, const WaitOptions& options = {});

  // As `tensord::Call`, and also for an op with no tensor among its operands.
  std::vector<Tensor> Call(std::string_view op, std::vector<Operand> operands,
                           const Attributes& attributes = {}, std::string_view device = {});

  // Stores the ops of `body` as a program, for the attributes of ops in other batches. Its inputs
  // must all be parameters. It does not wait: the ops that use it report its flaws.
  Program Define(const Batch& body, const std::vector<Batch::Ref>& results,
                 std::string_view name = "a program");

  // Keeps the tensor on the daemon as the next version of `name`, beyond this session.
  NameInfo Publish(std::string_view name, const Tensor& tensor, const PublishOptions& options = {});
  // The same for a function, with the tensors that it captures. It is traced once, and its calls
  // must have the types of `arguments`.
  NameInfo PublishProgram(std::string_view name, const TensorFunction& function,
                          std::vector<Tensor> arguments, const PublishOptions& options = {});
  // The current version of a name, which is not copied. `owner` is another tenant, which shares it.
  // They throw kNotFound if there is none.
  Tensor Lookup(std::string_view name, std::string_view owner = {});
  PublishedProgram LookupProgram(std::string_view name, std::string_view owner = {});
  // All that this tenant has published and that others share, by owner and name.
  std::vector<NameInfo> Names();
  // Deletes one of this tenant's names, and its file. Those who looked it up keep what they have.
  void Unpublish(std::string_view name);

  // Sends what the current stream has recorded, and does not wait.
  void Flush();
  // Waits for the ops, transfers and callbacks of every stream. Throws, once, if an update or an
  // upload among them failed.
  void Sync(const WaitOptions& options = {});
  // Flushes, and waits for `tensors` or, with none, for the current stream's ops. Throws if one of
  // them failed, or an update before them.
  void Eval(const std::vector<Tensor>& tensors = {}, const WaitOptions& options = {});
  // The same, and downloads them. Small ones share one round trip.
  std::vector<Array> Download(const std::vector<Tensor>& tensors, const WaitOptions& options = {});

  // Fails the loops of all that has been recorded, with kCancelled, before their next iteration.
  // Other ops go on. Call it from another thread, or after a wait has timed out.
  void CancelLoops();

  // Runs what its stream has recorded, then `batch`. Throws if the daemon refuses the batch whole;
  // the failures of its ops are in the result.
  BatchResult Run(const Batch& batch, const WaitOptions& options = {});

  // The plan of the ops that the current stream has recorded and not yet sent. They stay so.
  Plan Explain(const WaitOptions& options = {});
  // Runs what its stream has recorded, and returns the plan of `batch`.
  Plan Explain(const Batch& batch, const WaitOptions& options = {});

  // Runs what any stream has recorded, and returns the daemon's counters for this session, with the
  // client's: round_trips (its waits on the daemon, not counting this one), bytes_uploaded and
  // bytes_downloaded.
  Statistics Stats(const WaitOptions& options = {});
  // Waits as `Stats` does, and counts again from 0. What the session holds now stays.
  void ResetStats(const WaitOptions& options = {});

  // Each waits as `Stats` does. The second gives a timeline of the work between them, as JSON that
  // Perfetto opens.
  void StartProfile(const WaitOptions& options = {});
  std::string StopProfile(const WaitOptions& options = {});

 private:
  friend class client::Core;

  client::Core& core() const;

  std::shared_ptr<client::Core> core_;
};

}  // namespace tensord
