// The element-wise stages between the local losses' matrix products. neaw_kernels/losses/backend.py specifies them.
#pragma once

#include <cstdint>

#include "common/isa.h"

namespace neaw {

// Contiguous matrices [positions, rows, columns], and the threads that may work on them.
struct Matrices {
  void* data;
  int64_t positions, rows, columns;
  int threads;
};

// Untyped pointers hold the matrices' element type. `parts` receives a part of the loss for each task, so that the
// sum does not depend on the number of threads.
struct LossStages {
  void (*hinge)(Matrices scores, const int64_t* ids, double pull, double push_other, double push_same, void* parts);
  void (*softmax)(Matrices scores, const void* anchors, const int64_t* ids, double pull, void* parts);
  void (*center)(Matrices z, const void* mean, const int64_t* members, const int64_t* ends, int64_t groups,
                 double pull, void* centered, void* grad, void* parts);
  void (*decorrelate)(Matrices products, double scale, double spread, double decorrelation, double eps, void* parts);
  void (*variance_terms)(Matrices grad, const void* centered, double scale, double spread, double decorrelation,
                         double eps, void* parts);
  void (*plus_transpose)(Matrices square);
  // Copies the upper triangle onto the lower.
  void (*mirror)(Matrices square);
};

#define NEAW_DECLARE(isa, supported) \
  namespace isa {                    \
  LossStages loss_stages(bool wide); \
  }
NEAW_FOR_EACH_ISA(NEAW_DECLARE)
#undef NEAW_DECLARE

}  // namespace neaw
