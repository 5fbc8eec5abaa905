# Dependencies run one way: app -> rpc -> names -> runtime -> {ops, plan} -> graph -> ir.

add_library(tensord_graph STATIC
  graph/backward.cc graph/complex.cc graph/compute.cc graph/derivatives.cc graph/error.cc
  graph/gradient.cc graph/gradient_calls.cc graph/gradient_rules.cc graph/graph.cc graph/literal.cc
  graph/locate.cc graph/loop.cc graph/product_gradients.cc graph/scatter_add.cc graph/special.cc
  graph/subgraph.cc graph/vectorize.cc graph/views.cc
  graph/idioms/counters.cc graph/idioms/draft.cc graph/idioms/idiom.cc graph/idioms/leap.cc
  graph/idioms/stretch.cc graph/idioms/terms.cc)
target_link_libraries(tensord_graph PUBLIC tensord_ir absl::btree absl::cleanup absl::flat_hash_map absl::function_ref absl::int128 absl::strings)

add_library(tensord_ops STATIC
  ops/call.cc ops/control.cc ops/creation.cc ops/custom.cc ops/fft.cc ops/indexing.cc ops/linalg.cc
  ops/linalg_decompositions.cc ops/linalg_gradients.cc ops/linalg_norms.cc ops/linalg_products.cc
  ops/manipulation.cc ops/order.cc ops/program.cc ops/random.cc ops/reduction.cc ops/registry.cc
  ops/scan.cc ops/sets.cc ops/signature.cc ops/sorting.cc ops/statement.cc
  ops/elementwise/arithmetic.cc ops/elementwise/bits.cc ops/elementwise/comparison.cc
  ops/elementwise/complex_math.cc ops/elementwise/conversion.cc ops/elementwise/family.cc
  ops/elementwise/holomorphic.cc ops/elementwise/transcendental.cc
  ops/grid/batches.cc ops/grid/family.cc ops/grid/items.cc ops/grid/operations.cc
  ops/grid/tensors.cc
  ops/logic/automaton.cc ops/logic/circuits.cc ops/logic/family.cc ops/logic/fused.cc
  ops/logic/gates.cc ops/logic/layered.cc ops/logic/network.cc ops/logic/wiring.cc
  ops/mem/errors.cc ops/mem/family.cc ops/mem/kernel.cc
  ops/nn/activations.cc ops/nn/attention.cc ops/nn/convolution.cc ops/nn/family.cc ops/nn/layers.cc
  ops/nn/losses.cc ops/nn/normalization.cc ops/nn/optimizers.cc ops/nn/pooling.cc ops/nn/shared.cc
  ops/nn/windows.cc)
target_link_libraries(tensord_ops PUBLIC tensord_graph absl::int128)

add_library(tensord_plan STATIC
  plan/buffers.cc plan/costs.cc plan/cuts.cc plan/emit.cc plan/explain.cc plan/forecast.cc
  plan/fuse.cc plan/kernel_builder.cc plan/layouts.cc plan/placement.cc plan/plan.cc
  plan/repeats.cc plan/simplify.cc plan/special.cc plan/together.cc)
target_link_libraries(tensord_plan PUBLIC tensord_graph absl::flat_hash_set)

add_library(tensord_oracle STATIC
  oracle/history.cc oracle/oracle.cc oracle/pattern.cc oracle/roster.cc oracle/table_predictor.cc
  oracle/thrift.cc oracle/trust.cc)
target_include_directories(tensord_oracle PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tensord_oracle PUBLIC absl::algorithm_container absl::btree absl::flat_hash_map)

add_library(tensord_lstm STATIC oracle/lstm.cc oracle/network.cc oracle/slate.cc oracle/weights.cc)
target_link_libraries(tensord_lstm
  PUBLIC tensord_oracle absl::statusor fmt::fmt
  PRIVATE absl::strings nlohmann_json::nlohmann_json)
# Below -O3, g++ vectorises no loop of unknown length.
set_source_files_properties(oracle/network.cc PROPERTIES COMPILE_OPTIONS -O3)

add_executable(oracle_replay oracle/replay.cc)
target_link_libraries(oracle_replay PRIVATE tensord_lstm absl::strings)

add_library(tensord_runtime STATIC
  runtime/account.cc runtime/audit.cc runtime/batch.cc runtime/batch_run.cc runtime/buffer.cc runtime/buffer_pool.cc
  runtime/bundle.cc runtime/call_lines.cc runtime/circumstances.cc runtime/engine.cc
  runtime/error_slots.cc runtime/eviction.cc runtime/excerpt.cc runtime/executable.cc
  runtime/execution.cc runtime/fallback_log.cc runtime/handles.cc runtime/explain_batch.cc runtime/infer.cc
  runtime/invocation.cc runtime/leaper.cc runtime/lookahead.cc runtime/lowering.cc
  runtime/machine.cc runtime/merged_call.cc runtime/mover.cc runtime/pacer.cc runtime/pinning.cc
  runtime/poller.cc runtime/prefetcher.cc runtime/profile.cc runtime/provision.cc runtime/queue.cc
  runtime/queues.cc runtime/quota.cc runtime/replace.cc runtime/residency.cc runtime/revocation.cc
  runtime/rota.cc runtime/runtime.cc runtime/scalar_reader.cc runtime/session_slots.cc runtime/session.cc
  runtime/step_run.cc runtime/strand.cc runtime/transfer.cc runtime/verdicts.cc)
target_link_libraries(tensord_runtime PUBLIC tensord_ops tensord_oracle tensord_plan tensord_device absl::btree
  PRIVATE spdlog::spdlog)

add_library(tensord_names STATIC
  names/label.cc names/persistence.cc names/registry.cc names/shelf.cc names/state_directory.cc
  names/state_file.cc names/version.cc)
target_link_libraries(tensord_names
  PUBLIC tensord_runtime
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto spdlog::spdlog)

add_subdirectory(rpc)

add_library(tensord_app STATIC
  app/access.cc app/address.cc app/calibration.cc app/certificates.cc app/config.cc
  app/config_file.cc app/daemon.cc app/devices.cc app/host.cc app/logging.cc app/settings.cc
  app/signals.cc app/token_file.cc app/unix_socket.cc)
target_link_libraries(tensord_app
  PUBLIC tensord_rpc spdlog::spdlog
  PRIVATE tensord_lstm CLI11::CLI11 tomlplusplus::tomlplusplus absl::time OpenSSL::SSL
    nlohmann_json::nlohmann_json)

add_executable(tensord main.cc)
target_link_libraries(tensord PRIVATE tensord_app tensord_cpu tensord_vulkan
  $<TARGET_NAME_IF_EXISTS:tensord_cuda>)
install(TARGETS tensord COMPONENT daemon)
