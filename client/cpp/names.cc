#include "tensord/names.h"

#include "client/cpp/core.h"
#include "client/cpp/reject.h"
#include "client/cpp/trace.h"
#include "client/cpp/wire.h"
#include "tensord/session.h"
#include "tensord/v1/names.pb.h"

namespace tensord {
namespace client {
namespace {

// The daemon adds a call's bound tensors to its batch, and limits their number there.
constexpr size_t kMostBoundTensorsUnsent = 64;

template <typename Response>
Response UnlessError(Response response) {
  if (response.has_error()) throw FromWire(response.error());
  return response;
}

NameInfo ToNameInfo(const v1::NameInfo& message) {
  NameInfo info = {.owner = message.owner(),
                   .name = message.name(),
                   .version = message.version(),
                   .published = std::chrono::system_clock::time_point(
                       std::chrono::milliseconds(message.published_unix_ms())),
                   .shared = message.shared(),
                   .persistent = message.persistent(),
                   .pinned = message.pinned(),
                   .device = message.device(),
                   .bytes = message.bytes(),
                   .error = message.error().message()};
  if (message.has_tensor()) info.tensor = TypeOf(message.tensor());
  if (!message.has_program()) return info;
  const v1::ProgramSignature& signature = message.program();
  ProgramSignature& program = info.program.emplace();
  for (const auto& type : signature.parameters()) program.parameters.push_back(TypeOf(type));
  for (const auto& type : signature.results()) program.results.push_back(TypeOf(type));
  program.bound = signature.bound();
  program.draws = signature.draws();
  if (signature.has_batching()) program.batch_axis = signature.batching().axis();
  program.batched = signature.batching().parameters();
  return info;
}

// A type that lacks the axis stays as it is, and is refused by whoever checks it.
TensorType WithEntries(TensorType type, std::optional<uint32_t> axis, int64_t entries) {
  if (axis && *axis < type.shape.size()) type.shape[*axis] = entries;
  return type;
}

template <typename Response, typename Request>
Response CallOnce(Link& link, std::string_view method, Request& request, Deadline deadline) {
  request.set_session(link.id());
  request.set_id(++link.last_call_id);
  ++link.round_trips;
  return UnlessError(link.Call<Response>(method, request, deadline));
}

// The batches that make the values have been answered.
NameInfo PublishValue(Core& core, std::string_view name, const Value& value,
                      const std::vector<Tensor>& bound, const PublishOptions& options) {
  v1::PublishRequest request;
  request.set_name(AsUtf8("a name", name));
  request.set_handle(value.handle);
  for (const Tensor& tensor : bound) request.add_bound(core.ValueOf(tensor)->handle);
  request.set_persist(options.persist);
  request.set_shared(options.shared);
  request.set_pin(options.pin);
  const Deadline deadline = core.link().DeadlineFor(options.timeout);
  return ToNameInfo(
      CallOnce<v1::PublishResponse>(core.link(), "NameService/Publish", request, deadline).info());
}

std::pair<std::shared_ptr<Value>, NameInfo> LookUpValue(Core& core, std::string_view name,
                                                        std::string_view owner) {
  Trace::Forbid("look up a name");
  v1::LookupRequest request;
  request.mutable_lookup()->set_name(AsUtf8("a name", name));
  request.mutable_lookup()->set_owner(AsUtf8("a name", owner));
  auto value =
      std::make_shared<Value>(core, core.handles().Reserve(1), TensorType{}, core.devices().own());
  request.mutable_lookup()->set_handle(value->handle);
  core.recorder().AddUpload(core.current_stream(), *value);
  const auto response = CallOnce<v1::LookupResponse>(core.link(), "NameService/Lookup", request,
                                                     core.link().DeadlineFor());
  return {std::move(value), ToNameInfo(response.info())};
}

std::vector<NameInfo> ListAllNames(const auto& ask_for_page) {
  std::vector<NameInfo> names;
  v1::ListNamesRequest request;
  while (true) {
    const v1::ListNamesResponse page = ask_for_page("NameService/ListNames", request);
    for (const v1::NameInfo& info : page.names()) names.push_back(ToNameInfo(info));
    if (!page.has_more() || page.names().empty()) return names;
    request.set_after_owner(names.back().owner);
    request.set_after_name(names.back().name);
  }
}

}  // namespace
}  // namespace client

NameInfo Session::Publish(std::string_view name, const Tensor& tensor,
                          const PublishOptions& options) {
  client::Trace::Forbid("publish");
  if (options.batch_axis) client::Reject(ErrorKind::kType, "only a program takes a batch_axis");
  Eval({tensor}, {.timeout = options.timeout});
  return client::PublishValue(core(), name, *core().ValueOf(tensor), {}, options);
}

NameInfo Session::PublishProgram(std::string_view name, const TensorFunction& function,
                                 std::vector<Tensor> arguments, const PublishOptions& options) {
  client::Trace::Forbid("publish");
  client::Trace trace("PublishProgram", std::source_location::current());
  for (Tensor& argument : arguments) {
    trace.Substitute({"", &argument, false},
                     client::WithEntries(argument.type(), options.batch_axis, 1));
  }
  if (options.batch_axis) trace.MarkBatchAxis(*options.batch_axis);
  trace.Run([&] {
    for (const Tensor& result : function(arguments)) trace.AddResult(result);
  });
  trace.DropReports();
  arguments.clear();
  const client::Traced traced = trace.Finish();
  const auto program = core().ProgramsIn({{"program", traced.program}})[0];
  Eval(traced.captured, {.timeout = options.timeout});
  client::Recorder& recorder = core().recorder();
  recorder.Await(recorder.Flush(program->origin->stream),
                 core().link().DeadlineFor(options.timeout));
  return client::PublishValue(core(), name, *program, traced.captured, options);
}

Tensor Session::Lookup(std::string_view name, std::string_view owner) {
  const auto [value, info] = client::LookUpValue(core(), name, owner);
  if (!info.tensor) client::Reject(ErrorKind::kType, "{:?} is a program, not a tensor", name);
  value->type = *info.tensor;
  value->device = &core().devices().Get(info.device);
  return client::Value::Wrap(value);
}

PublishedProgram Session::LookupProgram(std::string_view name, std::string_view owner) {
  auto [value, info] = client::LookUpValue(core(), name, owner);
  if (!info.program) client::Reject(ErrorKind::kType, "{:?} is a tensor, not a program", name);
  return {client::Value::WrapProgram(value), std::move(info)};
}

std::vector<NameInfo> Session::Names() {
  client::Link& link = core().link();
  ++link.round_trips;
  return client::ListAllNames([&, deadline = link.DeadlineFor()](auto method, const auto& request) {
    return link.Call<v1::ListNamesResponse>(method, request, deadline);
  });
}

void Session::Unpublish(std::string_view name) {
  client::Link& link = core().link();
  v1::UnpublishRequest request;
  request.set_name(client::AsUtf8("a name", name));
  client::CallOnce<v1::UnpublishResponse>(link, "NameService/Unpublish", request,
                                          link.DeadlineFor());
}

std::vector<NameInfo> Daemon::Names() const {
  return client::ListAllNames(
      [&, deadline = client::After(timeout_)](auto method, const auto& request) {
        return connection_->Call<v1::ListNamesResponse>(method, request, deadline);
      });
}

void Daemon::Unpublish(std::string_view name) const {
  v1::UnpublishRequest request;
  request.set_name(client::AsUtf8("a name", name));
  client::UnlessError(connection_->Call<v1::UnpublishResponse>("NameService/Unpublish", request,
                                                               client::After(timeout_)));
}

std::vector<Tensor> PublishedProgram::operator()(const std::vector<Tensor>& arguments) const {
  client::Trace::Forbid("call a published program");
  const auto& [parameters, results, bound, draws, axis, batched] = *info_.program;
  if (arguments.size() != parameters.size()) {
    client::Reject(ErrorKind::kType, "{:?} takes {} arguments, but got {}", info_.name,
                   parameters.size(), arguments.size());
  }
  const int64_t entries =
      axis && *axis < arguments[0].shape().size() ? arguments[0].shape()[*axis] : 1;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const TensorType& given = arguments[i].type();
    const TensorType wanted =
        i < batched ? client::WithEntries(parameters[i], axis, entries) : parameters[i];
    if (given == wanted) continue;
    client::Reject(given.dtype == wanted.dtype ? ErrorKind::kValue : ErrorKind::kType,
                   "argument {} of {:?} must be {}, but got {}", i, info_.name, ToString(wanted),
                   ToString(given));
  }

  client::Core& core = *client::Value::Of(program_).core;
  const std::vector<Operand> operands(arguments.begin(), arguments.end());
  const std::string& device =
      core.Place(info_.name, operands, info_.device == client::kAuto ? "" : info_.device);
  std::vector<client::PlacedType> placed;
  placed.reserve(results.size());
  for (const TensorType& type : results)
    placed.push_back({client::WithEntries(type, axis, entries), &device});
  std::vector<Tensor> tensors = core.Emit({"call", operands, {{"program", program_}}, device},
                                          std::move(placed), {.draws = draws});
  if (bound > client::kMostBoundTensorsUnsent) core.recorder().Flush(core.current_stream());
  return tensors;
}

}  // namespace tensord
