#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "server/rpc/encode.h"
#include "server/rpc/raw.h"
#include "server/rpc/service.h"
#include "standard/health.pb.h"
#include "standard/reflection.pb.h"
#include "tensord/v1/admin.pb.h"
#include "tensord/v1/names.pb.h"
#include "tensord/v1/profile.pb.h"
#include "tensord/v1/service.pb.h"

namespace tensord::rpc {
namespace {

using google::protobuf::FileDescriptor;

// Each file follows at least one that imports it.
void AddWithImports(const FileDescriptor* file, std::vector<const FileDescriptor*>& files) {
  if (std::ranges::count(files, file) > 0) return;
  files.push_back(file);
  for (int i = 0; i < file->dependency_count(); ++i) AddWithImports(file->dependency(i), files);
}

void SendFile(const FileDescriptor* file, reflection::Response& response) {
  if (file == nullptr) {
    response.mutable_error()->set_code(grpc::NOT_FOUND);
    response.mutable_error()->set_message("not found");
    return;
  }
  std::vector<const FileDescriptor*> files;
  AddWithImports(file, files);
  for (const FileDescriptor* each : files) {
    google::protobuf::FileDescriptorProto descriptor;
    each->CopyTo(&descriptor);
    each->CopyJsonNameTo(&descriptor);
    response.mutable_files()->add_descriptors(descriptor.SerializeAsString());
  }
}

reflection::Response Answer(const reflection::Request& request) {
  const std::array served = {
      v1::ExecuteRequest::descriptor()->file(), v1::PublishRequest::descriptor()->file(),
      v1::ReadProfileRequest::descriptor()->file(), v1::GetActivityRequest::descriptor()->file(),
      grpc::health::v1::HealthCheckRequest::descriptor()->file()};
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  reflection::Response response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  if (request.has_list_services()) {
    for (const FileDescriptor* file : served) {
      response.mutable_services()->add_services()->set_name(file->service(0)->full_name());
    }
  } else if (request.has_all_extension_numbers_of_type()) {
    response.mutable_extensions()->set_base_type_name(request.all_extension_numbers_of_type());
  } else if (request.has_file_by_filename()) {
    SendFile(pool.FindFileByName(request.file_by_filename()), response);
  } else {
    // The pool knows no method until it has loaded that method's file, which `served` has done.
    SendFile(pool.FindFileContainingSymbol(request.file_containing_symbol()), response);
  }
  return response;
}

class ReflectionCall final : public grpc::ServerGenericBidiReactor {
 public:
  explicit ReflectionCall(absl::StatusOr<Gate::Ticket> ticket) : ticket_(std::move(ticket)) {
    ticket_.ok() ? StartRead(&message_) : Finish(ToGrpc(ticket_.status()));
  }

 private:
  void OnReadDone(bool ok) override {
    if (!ok) return Finish(grpc::Status::OK);
    reflection::Request request;
    if (!Parse(message_, request))
      return Finish({grpc::INVALID_ARGUMENT, "not a reflection request"});
    message_ = Serialize(Answer(request));
    StartWrite(&message_);
  }

  void OnWriteDone(bool ok) override {
    ok ? StartRead(&message_) : Finish(grpc::Status::CANCELLED);
  }
  void OnDone() override { delete this; }

  const absl::StatusOr<Gate::Ticket> ticket_;
  grpc::ByteBuffer message_;
};

class ReflectionService final : public grpc::CallbackGenericService {
 public:
  explicit ReflectionService(Gate& gate) : gate_(gate) {}

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    auto ticket = gate_.Authenticate(*context);
    const std::string& method = context->method();
    if (ticket.ok() && method != "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo" &&
        method != "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo") {
      ticket = absl::UnimplementedError("this daemon has no such method");
    }
    return new ReflectionCall(std::move(ticket));
  }

 private:
  Gate& gate_;
};

}  // namespace

std::unique_ptr<grpc::CallbackGenericService> CreateReflectionService(Gate& gate) {
  return std::make_unique<ReflectionService>(gate);
}

}  // namespace tensord::rpc
