// Many training steps of the classifier in one call. python/neaw/training/backprop.py is the same step in PyTorch.
#pragma once

#include <cstdint>
#include <vector>

#include "common/isa.h"

namespace neaw {

struct ClassifierSteps {
  std::vector<int64_t> widths;  // the features, each hidden layer, the classes
  bool wide;                    // the untyped pointers hold float64, else float32
  // Each in the order of Classifier.parameters(): a layer's weight and bias, then a hidden one's gain and shift.
  void *parameters, *mean, *square;
  const void* features;  // [rows, widths[0]], taken batch by batch
  const void* targets;   // [rows, classes]: each row sums to 1
  int64_t rows, batch_size, steps_before;
  double lr;
  int threads;
};

// Returns the sum of the rows' cross-entropies, each from before its step. No bit depends on the number of threads.
#define NEAW_DECLARE(isa, supported)                   \
  namespace isa {                                      \
  double classifier_steps(const ClassifierSteps& job); \
  }
NEAW_FOR_EACH_ISA(NEAW_DECLARE)
#undef NEAW_DECLARE

}  // namespace neaw
