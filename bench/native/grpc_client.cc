// Stock gRPC, against the bench_grpc_server that BENCH_ADDRESS names. The blocking API polls on
// the calling thread, so an answer reaches its caller with no hand-off between threads.

#include <grpcpp/grpcpp.h>

#include <cstdlib>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <thread>

#include "bare.grpc.pb.h"
#include "bench/native/worker.h"

namespace tensord::bench {
namespace {

constexpr size_t kChunkBytes = 1 << 20;

enum class Bytes { kKeep, kDiscard };

std::unique_ptr<Bare::Stub> Connect() {
  const char* address = std::getenv("BENCH_ADDRESS");
  if (address == nullptr) throw std::invalid_argument("BENCH_ADDRESS is not set");
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return Bare::NewStub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
}

void Require(const grpc::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.error_message());
}

// Send and Receive return how many bytes arrived.
uint64_t Send(Bare::Stub& stub, std::span<const std::byte> bytes, Bytes fate) {
  grpc::ClientContext context;
  Size arrived;
  const auto stream = stub.Upload(&context, &arrived);
  Chunk chunk;
  chunk.set_total_bytes(fate == Bytes::kKeep ? bytes.size() : 0);
  for (size_t offset = 0; offset < bytes.size(); offset += kChunkBytes) {
    chunk.mutable_data()->assign(reinterpret_cast<const char*>(&bytes[offset]),
                                 std::min(kChunkBytes, bytes.size() - offset));
    if (!stream->Write(chunk)) break;
  }
  stream->WritesDone();
  Require(stream->Finish());
  return arrived.bytes();
}

// Discards the bytes that `to` has no room for.
uint64_t Receive(Bare::Stub& stub, std::span<std::byte> to) {
  grpc::ClientContext context;
  const auto stream = stub.Download(&context, {});
  uint64_t arrived = 0;
  for (Chunk chunk; stream->Read(&chunk); arrived += chunk.data().size()) {
    const std::string& data = chunk.data();
    if (arrived + data.size() <= to.size()) std::memcpy(&to[arrived], data.data(), data.size());
  }
  Require(stream->Finish());
  return arrived;
}

Array ReceiveArray(Bare::Stub& stub, const TensorType& type) {
  Array array(type);
  Receive(stub, array.bytes());
  return array;
}

Chunk FirstElement(const Array& floats) {
  Chunk chunk;
  chunk.set_data(floats.bytes().data(), sizeof(float));
  return chunk;
}

Array ElementOf(const Chunk& chunk) {
  float value = 0;
  chunk.data().copy(reinterpret_cast<char*>(&value), sizeof value);
  return ToArray(value);
}

// Sends the first element there and back.
void Echo(const Inputs& inputs, const Serve& serve) {
  const auto stub = Connect();
  grpc::ClientContext context;
  const auto stream = stub->Echo(&context);
  const Chunk request = FirstElement(inputs[0]);
  Chunk answer;
  const auto echo = [&] {
    if (!stream->Write(request) || !stream->Read(&answer)) throw std::runtime_error("no echo");
  };
  serve({.run = echo, .result = [&] { return ElementOf(answer); }});
  stream->WritesDone();
  Require(stream->Finish());
}

// The same, by a client that never sleeps.
void PolledEcho(const Inputs& inputs, const Serve& serve) {
  const auto stub = Connect();
  grpc::ClientContext context;
  grpc::CompletionQueue events;
  const auto await = [&] {
    void* tag = nullptr;
    bool ok = false;
    const std::chrono::system_clock::time_point past;
    while (events.AsyncNext(&tag, &ok, past) == grpc::CompletionQueue::TIMEOUT) {
      std::this_thread::yield();
    }
    if (!ok) throw std::runtime_error("no echo");
  };
  const auto stream = stub->AsyncEcho(&context, &events, &context);
  await();
  const Chunk request = FirstElement(inputs[0]);
  Chunk answer;
  const auto echo = [&] {
    stream->Write(request, &context);
    await();
    stream->Read(&answer, &context);
    await();
  };
  serve({.run = echo, .result = [&] { return ElementOf(answer); }});
  context.TryCancel();
}

template <Bytes kFate>
void Upload(const Inputs& inputs, const Serve& serve) {
  const auto stub = Connect();
  uint64_t arrived = 0;
  const auto result = [&] {
    return kFate == Bytes::kKeep ? ReceiveArray(*stub, inputs[0].type()) : ToArray(arrived);
  };
  serve({.reset = [&] { Send(*stub, {}, kFate); },
         .run = [&] { arrived = Send(*stub, inputs[0].bytes(), kFate); },
         .result = result});
}

template <Bytes kFate>
void Download(const Inputs& inputs, const Serve& serve) {
  const auto stub = Connect();
  Send(*stub, inputs[0].bytes(), Bytes::kKeep);
  std::optional<Array> array;
  const auto download = [&] {
    array =
        kFate == Bytes::kKeep ? ReceiveArray(*stub, inputs[0].type()) : ToArray(Receive(*stub, {}));
  };
  serve({.reset = [&] { array.reset(); },
         .run = download,
         .result = [&] { return *std::move(array); }});
}

}  // namespace
}  // namespace tensord::bench

int main(int argc, char** argv) {
  using namespace tensord::bench;
  return WorkerMain(argc, argv,
                    {{"echo", Echo},
                     {"polled-echo", PolledEcho},
                     {"upload", Upload<Bytes::kKeep>},
                     {"upload-discard", Upload<Bytes::kDiscard>},
                     {"download", Download<Bytes::kKeep>},
                     {"download-discard", Download<Bytes::kDiscard>}});
}
