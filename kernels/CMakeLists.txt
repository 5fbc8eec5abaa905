add_library(tensord_ir STATIC ir/kernel.cc ir/layout.cc)
target_include_directories(tensord_ir PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tensord_ir PUBLIC absl::inlined_vector absl::statusor fmt::fmt)
