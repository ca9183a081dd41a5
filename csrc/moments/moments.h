// The moments of each point's neighbourhoods. neaw_kernels/moments.py specifies them.
#pragma once

#include <cstdint>

#include "common/isa.h"

namespace neaw {

constexpr int kMoments = 10;

struct MomentsJob {
  const void* x;           // [clouds, points, 3]
  const int64_t* lengths;  // [clouds], or null
  const double* radii;     // [scales]
  void* out;               // [clouds, points, scales, kMoments]
  int64_t clouds, points, scales, sample;
  bool wide;  // x and out are float64
  int threads;
};

#define NEAW_DECLARE(isa, supported)         \
  namespace isa {                            \
  void local_moments(const MomentsJob& job); \
  }
NEAW_FOR_EACH_ISA(NEAW_DECLARE)
#undef NEAW_DECLARE

}  // namespace neaw
