// Serves bare.proto on loopback with the callback API, to one client, until standard input closes.

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <cstring>
#include <iostream>
#include <limits>
#include <memory>

#include "absl/synchronization/mutex.h"
#include "bare.grpc.pb.h"

namespace tensord::bench {
namespace {

constexpr size_t kChunkBytes = 1 << 20;

struct Stored {
  std::unique_ptr<char[]> data;
  size_t size = 0;
};

class EchoReactor final : public grpc::ServerBidiReactor<Chunk, Chunk> {
 public:
  EchoReactor() { StartRead(&chunk_); }

  void OnReadDone(bool ok) override { ok ? StartWrite(&chunk_) : Finish(grpc::Status::OK); }
  void OnWriteDone(bool ok) override { ok ? StartRead(&chunk_) : Finish(grpc::Status::CANCELLED); }
  void OnDone() override { delete this; }

 private:
  Chunk chunk_;
};

class UploadReactor final : public grpc::ServerReadReactor<Chunk> {
 public:
  UploadReactor(Stored& stored, Size& arrived) : stored_(stored), arrived_(arrived) {
    stored_ = {};
    StartRead(&chunk_);
  }

  void OnReadDone(bool ok) override {
    if (!ok) return Finish(grpc::Status::OK);
    const size_t offset = arrived_.bytes();
    if (const size_t total = chunk_.total_bytes(); offset == 0) {
      stored_ = {std::make_unique_for_overwrite<char[]>(total), total};
    }
    const std::string& data = chunk_.data();
    if (offset + data.size() <= stored_.size) {
      std::memcpy(&stored_.data[offset], data.data(), data.size());
    }
    arrived_.set_bytes(offset + data.size());
    StartRead(&chunk_);
  }
  void OnDone() override { delete this; }

 private:
  Stored& stored_;
  Size& arrived_;
  Chunk chunk_;
};

class DownloadReactor final : public grpc::ServerWriteReactor<Chunk> {
 public:
  explicit DownloadReactor(const Stored& stored) : stored_(stored) { WriteNext(); }

  void OnWriteDone(bool ok) override { ok ? WriteNext() : Finish(grpc::Status::CANCELLED); }
  void OnDone() override { delete this; }

 private:
  void WriteNext() {
    const size_t size = std::min(kChunkBytes, stored_.size - offset_);
    if (size == 0) return Finish(grpc::Status::OK);
    chunk_.mutable_data()->assign(&stored_.data[offset_], size);
    offset_ += size;
    StartWrite(&chunk_);
  }

  const Stored& stored_;
  size_t offset_ = 0;
  Chunk chunk_;
};

class BareService final : public Bare::CallbackService {
  using Context = grpc::CallbackServerContext;

  EchoReactor* Echo(Context*) override { return new EchoReactor; }
  UploadReactor* Upload(Context*, Size* arrived) override {
    return new UploadReactor(stored_, *arrived);
  }
  DownloadReactor* Download(Context*, const Size*) override { return new DownloadReactor(stored_); }

  Stored stored_;
};

}  // namespace
}  // namespace tensord::bench

int main() {
  // As the daemon does: where Abseil was built with this check, it slows every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  tensord::bench::BareService service;
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(&service);
  const auto server = builder.BuildAndStart();
  if (server == nullptr) return 1;
  std::cout << "ready address=127.0.0.1:" << port << std::endl;
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  server->Shutdown();
}
