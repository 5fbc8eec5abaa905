#pragma once

#include "absl/status/status.h"

// Most calls into a driver can fail, and little but passing that on can be done.
#define TENSORD_TRY(call)                                       \
  do {                                                          \
    if (absl::Status tried = (call); !tried.ok()) return tried; \
  } while (false)
