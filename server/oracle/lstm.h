// The learned predictor. examples/train_predictor.py trains its network.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "server/oracle/predictor.h"

namespace tensord::oracle {

// Reads the safetensors file once. An error leaves it to the caller to name that.
absl::StatusOr<PredictorFactory> LoadLstm(const std::string& path);

}  // namespace tensord::oracle
