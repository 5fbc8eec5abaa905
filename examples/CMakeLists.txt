foreach(example nearest_neighbors train_mlp)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE tensord::client)
endforeach()
