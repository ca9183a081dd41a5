// The WTA ops on the patches of images, which are read where they lie and never copied out.
#pragma once

#include <cstdint>

#include "common/isa.h"
#include "common/rule.h"

namespace neaw {

// Padded images with the channels last, and the neurons that meet them. Untyped pointers hold floats or doubles.
// A patch is `runs` runs of `run` neighbouring pixels, and a neuron lists its entries in that order.
struct ConvJob {
  const void* pixels;  // [images, area, channels]
  int64_t images, area, channels;
  const int64_t* starts;  // [patches]: each patch's first pixel within its image
  int64_t patches;
  const int64_t* offsets;  // [runs]: each run's first pixel, from the patch's
  int64_t runs, run;
  const void* weight;  // [neurons, inputs]
  int64_t neurons;
  int threads;

  int64_t inputs() const { return runs * run * channels; }
};

// Those of `wta`. Only `winner` must be given; `nearest` comes with `counts`, and `nearest_dist` with both.
struct ConvOutputs {
  int64_t* winner;
  void *value, *winner_dist;
  int64_t *counts, *nearest;
  void* nearest_dist;
};

// The terms of a change. With a gate, `index` and `factor` are `nearest` and the gate; otherwise `winner` and `value`.
struct ConvTerms {
  Coefficient alpha, gamma;
  const int64_t* index;
  const void* factor;
};

struct ConvKernels {
  void (*compete)(const ConvJob&, const ConvOutputs&);
  // Adds sum(alpha * (x - gamma * w_k)) over all images to `total [neurons, inputs]`.
  void (*add_change)(const ConvJob&, const ConvTerms&, double* total);
};

#define NEAW_DECLARE(isa, supported)   \
  namespace isa {                      \
  ConvKernels conv_kernels(bool wide); \
  }
NEAW_FOR_EACH_ISA(NEAW_DECLARE)
#undef NEAW_DECLARE

}  // namespace neaw
