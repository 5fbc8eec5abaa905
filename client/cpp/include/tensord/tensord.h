// The tensord C++ SDK. docs/cpp.md is its manual.
#pragma once

#include "tensord/array.h"
#include "tensord/batch.h"
#include "tensord/daemon.h"
#include "tensord/error.h"
#include "tensord/files.h"
#include "tensord/logic.h"
#include "tensord/nn.h"
#include "tensord/operators.h"
#include "tensord/ops.h"
#include "tensord/optim.h"
#include "tensord/program.h"
#include "tensord/session.h"
#include "tensord/stream.h"
#include "tensord/tensor.h"
#include "tensord/tree.h"
#include "tensord/types.h"
