// The grid ops, as the CPU has them. The build puts the headers' text in place of their names.

#define PORTABLE DEVICE
#define PORTABLE_CALL inline __device__ __noinline__

#include "kernels/grid/scratch.h"
#include "kernels/grid/task.h"
