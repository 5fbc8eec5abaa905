#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "kernels/fence.h"
#include "kernels/vulkan/loader.h"
#include "kernels/vulkan/survey.h"

namespace tensord::kernels::vulkan {

// Ends a handle of a device.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

// An open device, with the one layout that all pipelines have. Thread-safe; it outlives all that is
// made from it.
class Context {
 public:
  static absl::StatusOr<std::unique_ptr<Context>> Open(std::shared_ptr<const Instance> vk,
                                                       Survey survey, std::string name);

  const Instance& vk() const { return *vk_; }
  const Survey& survey() const { return survey_; }
  VkDevice device() const { return device_.get(); }
  VkDescriptorSetLayout set_layout() const { return set_layout_.get(); }
  VkPipelineLayout pipeline_layout() const { return pipeline_layout_.get(); }
  Fence lost() const { return lost_; }

  // Every result goes through here, so that the first to say the device is lost is heard.
  absl::Status Check(VkResult result, std::string_view call);

  template <typename Info, typename Handle>
  absl::Status Make(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*,
                                       Handle*),
                    void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*),
                    std::string_view what, const std::type_identity_t<Info>& info,
                    Owned<Handle>& made) {
    Handle handle = nullptr;
    TENSORD_TRY(Check(create(device(), &info, nullptr, &handle), what));
    made = Own(handle, destroy);
    return absl::OkStatus();
  }

  template <typename Handle>
  Owned<Handle> Own(Handle handle,
                    void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*)) const {
    return {handle, [destroy, owner = device()](Handle old) { destroy(owner, old, nullptr); }};
  }

 private:
  Context(std::shared_ptr<const Instance> vk, Survey survey, std::string name)
      : vk_(std::move(vk)), survey_(std::move(survey)), name_(std::move(name)) {}

  absl::Status CreateDevice();
  absl::Status CreateLayouts();

  const std::shared_ptr<const Instance> vk_;
  const Survey survey_;
  const std::string name_;
  const Fence lost_ = Fence::Pending();
  std::atomic_flag losing_;
  Owned<VkDevice> device_;
  Owned<VkDescriptorSetLayout> set_layout_;
  Owned<VkPipelineLayout> pipeline_layout_;
};

}  // namespace tensord::kernels::vulkan
