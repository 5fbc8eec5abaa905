# Dependencies run one way: rpc -> runtime -> {ops, plan} -> graph -> ir.

add_library(tensord_graph STATIC
  graph/compute.cc graph/error.cc graph/graph.cc graph/literal.cc graph/views.cc)
target_link_libraries(tensord_graph PUBLIC tensord_ir absl::flat_hash_map absl::strings)

add_library(tensord_ops STATIC
  ops/call.cc ops/registry.cc ops/signature.cc
  ops/creation.cc ops/elementwise.cc ops/indexing.cc ops/linalg.cc ops/manipulation.cc ops/nn.cc
  ops/random.cc ops/reduction.cc)
target_link_libraries(tensord_ops PUBLIC tensord_graph absl::int128)
