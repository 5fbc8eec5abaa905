#include "server/rpc/backend.h"

#include <utility>

#include "server/rpc/encode.h"

namespace tensord::rpc {
namespace {

// The batch has run, so all that can be refused is what it fetched.
void WithholdIfNoRoom(const runtime::Quota& quota, runtime::BatchResult& result) {
  using Elements = runtime::BatchResult::Elements;
  int64_t bytes = 0;
  for (const auto& output : result.outputs) {
    if (const auto* elements = std::get_if<Elements>(&output.value))
      bytes += elements->type.bytes();
  }
  const absl::Status room = quota.CheckRoom(runtime::Counter::kUnreadBytes, bytes);
  if (room.ok()) return;
  const auto cause = runtime::MakeCause(room);
  for (auto& output : result.outputs) {
    if (std::holds_alternative<Elements>(output.value)) output.value = cause;
  }
}

}  // namespace

absl::StatusOr<runtime::Batch> Backend::Decode(const v1::Batch& batch, Elements elements,
                                               const runtime::Tenant& tenant) const {
  auto decoded = rpc::Decode(batch, elements);
  if (!decoded.ok()) return decoded;
  if (!optimize) decoded->optimize = false;
  for (const v1::NameLookup& lookup : batch.lookups()) {
    const auto version = names.Find(tenant, lookup.owner(), lookup.name());
    decoded->lookups.push_back(
        {lookup.handle(), version.ok() ? (*version)->bundle : version.status()});
  }
  return decoded;
}

void Backend::Execute(runtime::Session& session, const v1::Batch& batch, v1::BatchResult& result,
                      runtime::Done<absl::Status> done, runtime::Sender sender) const {
  result.set_sequence(batch.sequence());
  auto finish = [this, &session, &result, done = std::move(done), as_values = batch.fetch_values(),
                 arrival = runtime::Clock::now()](absl::StatusOr<runtime::BatchResult> outcome) {
    if (!outcome.ok()) {
      metrics.CountBatch(Metrics::Outcome::kRefused, {}, {});
      return done(outcome.status());
    }
    session.account().Add(runtime::Counter::kBatches);
    metrics.CountBatch(
        outcome->failures.empty() ? Metrics::Outcome::kOk : Metrics::Outcome::kFailed,
        runtime::Clock::now() - arrival, outcome->queued);
    WithholdIfNoRoom(session.tenant().quota(), *outcome);
    Encode(*std::move(outcome), as_values, result);
    done(absl::OkStatus());
  };
  auto decoded = Decode(batch, Elements::kRequired, session.tenant());
  if (!decoded.ok()) return finish(decoded.status());
  session.Execute(*std::move(decoded), std::move(finish), std::move(sender));
}

}  // namespace tensord::rpc
