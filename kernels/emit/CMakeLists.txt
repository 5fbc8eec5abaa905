set(parts
  convolve_direct convolve_tiles correlation pool pool_images pool_results
  arithmetic core functions half map matmul nonzero operands prefix reduce reduce_across
  reduce_along reducers row scan scan_across scan_along scatter shuffle sort_long sort_short space
  scatter_add tile top_few top_k top_many)
list(APPEND parts attention attention_tile)
list(APPEND parts gates gates_gradients gates_network gates_tile)
list(APPEND parts circuit circuit_packing)
list(APPEND parts grid grid_labelling grid_lanes grid_ops grid_overloads grid_team)
list(APPEND parts bytes bytes_reduce bytes_search bytes_write)
list(TRANSFORM parts REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/cuda/\\0.cuh")
file(GLOB included ${PROJECT_SOURCE_DIR}/kernels/bytes/*.h ${PROJECT_SOURCE_DIR}/kernels/grid/*.h)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/include/kernels/emit/cuda_parts.h)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded} "-DPARTS=${parts}" -DROOT=${PROJECT_SOURCE_DIR}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${parts} ${included}
  VERBATIM)

add_library(tensord_emit STATIC
  divide_windows.cc
  divide_map.cc divide_matmul.cc divide_order.cc divide_reduce.cc divide_scatter_add.cc
  divide_top_k.cc print.cc print_program.cc program.cc recipe.cc space.cc spelling.cc tile.cc ${embedded})
target_sources(tensord_emit PRIVATE divide_attention.cc divide_gates.cc gate_tiling.cc)
target_sources(tensord_emit PRIVATE divide_bytes.cc divide_circuit.cc divide_grid.cc print_circuit.cc)
target_include_directories(tensord_emit PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_link_libraries(tensord_emit PUBLIC tensord_device)
