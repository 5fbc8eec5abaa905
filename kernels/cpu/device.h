#pragma once

#include <memory>

#include "kernels/device.h"
#include "kernels/thread_pool.h"

namespace tensord::kernels::cpu {

// Its streams do their work before they return, on the caller's thread and on the pool's idle ones.
std::unique_ptr<Device> CreateDevice(ThreadPool& pool);

}  // namespace tensord::kernels::cpu
