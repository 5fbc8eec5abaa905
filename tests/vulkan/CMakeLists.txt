# The layer that README.md describes.

set(directory ${PROJECT_BINARY_DIR}/vulkan-layer)
add_library(vulkan_layer MODULE layer.cc)
target_include_directories(vulkan_layer SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR})
set_target_properties(vulkan_layer PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${directory} CXX_VISIBILITY_PRESET hidden)
configure_file(layer.json ${directory}/layer.json COPYONLY)
configure_file(leaks.txt ${directory}/leaks.txt COPYONLY)

set(TENSORD_LAVAPIPE_ENVIRONMENT
  VK_ADD_LAYER_PATH=${directory}
  VK_INSTANCE_LAYERS=VK_LAYER_TENSORD_disguise:VK_LAYER_KHRONOS_validation
  VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
  LSAN_OPTIONS=suppressions=${directory}/leaks.txt
  VK_LOADER_DRIVERS_SELECT=lvp_*
  PARENT_SCOPE)
