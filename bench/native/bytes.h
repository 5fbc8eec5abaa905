#pragma once

#include "bench/native/worker.h"

namespace tensord::bench {

// The works of bench/byte_kernels.py. With "-queued" after its name, one waits once for many calls.
std::map<std::string, Case> ByteCases();

}  // namespace tensord::bench
