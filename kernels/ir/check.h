#pragma once

#include <cstdio>
#include <cstdlib>

// Stops the process on a bug of ours, in every build. Bad requests return a status instead.
#define TENSORD_CHECK(condition)                                                         \
  do {                                                                                   \
    if (!(condition)) [[unlikely]] {                                                     \
      std::fprintf(stderr, "%s:%d: check failed: %s\n", __FILE__, __LINE__, #condition); \
      std::abort();                                                                      \
    }                                                                                    \
  } while (false)
