// What the CUDA kernels are asked to do. Pointers are the device's; an output that is null is not computed.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/rule.h"

namespace neaw::cuda {

constexpr int kMaxLayers = 8;
constexpr int kMaxDense = 32;  // inputs of a dense first layer

using Key = unsigned long long;  // a score above an index: the least key has the lowest index of the best score

struct Layer {
  int K, D;
  float* weight;  // [K, D], or [B, K, D] with Step::per_cloud
  float* residual;
  double lr;
  const double* device_lr;  // replaces lr
  float* change;            // receives the change, in place of the weight

  int64_t* winner;
  float *value, *winner_dist;
  int64_t *counts, *nearest;
  float* nearest_dist;

  // The rest lies in the workspace, as do winner, value and counts where they are needed but not given.
  int64_t padded;  // K, rounded up to whole tiles
  float* table;    // the weight transposed, [D, padded]
  float* norms;    // for one-hot input, each neuron's sum of squares
  double* parts;   // and that sum as the largest square and the rest, [padded, 2]
  Key* keys;       // each neuron's nearest point, [B, K]
};

// One pass through the stack.
struct Step {
  const float* x;
  const int64_t *index, *lengths;  // with an index, x holds the values of one-hot input
  const int64_t* order;            // the batch's clouds among those of x; null takes them as they come
  int64_t stored, B;               // clouds in x, and in the batch
  int N, depth;
  bool per_cloud;
  bool learn;
  bool again;  // another step follows, so leave the workspace ready for it
  Rule rule;
  const float* gate;
  float* features;
  int* fault;  // set on meeting or making a value that the checks might refuse
  Layer layers[kMaxLayers];
};

struct Job {
  Step step;
  int64_t order_size;  // with step.order, take a step for every step.B of these
  bool assigned;       // the layer's outputs are given, and only its change is wanted
  int device;
  uintptr_t stream;
};

// Points the job into `workspace`, and returns the bytes that it takes. With null, it only measures.
size_t lay_out(Job& job, char* workspace);

// Enqueues the job, and waits for nothing. Throws std::runtime_error if a launch fails.
void enqueue(const Job& job);

extern const char* const kDeviceType;  // as torch names it

}  // namespace neaw::cuda
