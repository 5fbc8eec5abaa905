#pragma once

#include <cuda.h>

#include "tests/fake_cuda/api/graph.h"

namespace fake_cuda {

// Checks a launch and copies its arguments. The node has no dependencies.
Graph::Node KernelNode(const CUDA_KERNEL_NODE_PARAMS& parameters);

// For a block whose function has asked for it.
int MostSharedBytes();

}  // namespace fake_cuda
