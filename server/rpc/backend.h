#pragma once

#include "server/names/registry.h"
#include "server/rpc/decode.h"
#include "server/rpc/gate.h"
#include "server/rpc/metrics.h"
#include "server/rpc/rings.h"
#include "server/runtime/runtime.h"
#include "tensord/v1/batch.pb.h"

namespace tensord::rpc {

// What the calls share. It outlives them all.
struct Backend {
  // Its names mean what they do to `tenant`.
  absl::StatusOr<runtime::Batch> Decode(const v1::Batch& batch, Elements elements,
                                        const runtime::Tenant& tenant) const;

  // Runs a batch and counts it. `result` is filled before `done` is called; an error means that the
  // batch was refused whole. `batch` is not needed once this returns.
  void Execute(runtime::Session& session, const v1::Batch& batch, v1::BatchResult& result,
               runtime::Done<absl::Status> done, runtime::Sender sender) const;

  runtime::Runtime& runtime;
  names::Registry& names;
  Gate& gate;
  Metrics& metrics;
  Rings& rings;
  bool optimize;
};

}  // namespace tensord::rpc
