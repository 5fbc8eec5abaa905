add_library(tensord_emit STATIC
  divide_attention.cc divide_bytes.cc divide_bytes_by_chunk.cc divide_circuit.cc divide_gates.cc
  divide_gates_by_layer.cc divide_grid.cc divide_map.cc divide_matmul.cc divide_merge.cc
  divide_order.cc divide_reduce.cc divide_scatter_add.cc divide_top_k.cc divide_unfolded.cc
  divide_windows.cc gate_tiling.cc language.cc print_circuit.cc print_cuda.cc print_glsl.cc
  print_program.cc program.cc recipe.cc space.cc tile.cc)
target_include_directories(tensord_emit PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_link_libraries(tensord_emit PUBLIC tensord_device)

# Each directory of device code becomes a header of strings.
file(GLOB included ${PROJECT_SOURCE_DIR}/kernels/bytes/*.h ${PROJECT_SOURCE_DIR}/kernels/grid/*.h)
function(embed language namespace)
  file(GLOB parts CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${language}/*)
  set(embedded ${CMAKE_CURRENT_BINARY_DIR}/include/kernels/emit/${language}_parts.h)
  add_custom_command(OUTPUT ${embedded}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded} "-DPARTS=${parts}" -DNAMESPACE=${namespace}
            -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
    DEPENDS embed.cmake ${parts} ${included}
    VERBATIM)
  target_sources(tensord_emit PRIVATE ${embedded})
endfunction()
embed(cuda parts)
embed(glsl glsl::parts)
