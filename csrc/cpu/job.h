// One call into the CPU kernels. Arrays are contiguous; their floats are all float or all double.
#pragma once

#include <cstdint>
#include <vector>

#include "common/rule.h"

namespace neaw {

enum class Task : int {
  forward,      // write the outputs
  delta,        // write each layer's change, from outputs that are given
  stack_delta,  // write the outputs and each layer's change
  step,         // write the outputs and update the weights
  apply,        // update the weights by changes that are given
};

// A null output is one that nobody wants.
struct Layer {
  int64_t neurons = 0, inputs = 0;
  void* weight = nullptr;    // [K, D], or [B, K, D] with Job::per_cloud
  void* residual = nullptr;  // [K, D]
  double lr = 0;
  const void* gate = nullptr;  // [B, K], in place of the rule's own
  void* change = nullptr;      // [K, D]
  int64_t* winner = nullptr;   // [B, N], like the next two
  void* value = nullptr;
  void* winner_dist = nullptr;
  int64_t* counts = nullptr;  // [B, K], like the next two
  int64_t* nearest = nullptr;
  void* nearest_dist = nullptr;
};

struct Job {
  Task task = Task::forward;
  bool is_double = false, check = false, per_cloud = false;
  int threads = 1;
  int64_t clouds = 0, points = 0;
  const void* x = nullptr;  // [clouds, N, D], or the values [clouds, N] of one-hot input
  bool one_hot = false;
  const int64_t* index = nullptr;    // [clouds, N]
  const int64_t* lengths = nullptr;  // [clouds]
  // With a batch_size, one step for each batch of the clouds in `order`; otherwise all clouds are one batch.
  const int64_t* order = nullptr;
  int64_t order_size = 0, batch_size = 0;
  std::vector<Layer> layers;
  void* features = nullptr;  // [B, K_last]
  Rule rule{};
};

// Returns false, before the step in question writes a weight, if Job::check is set and a value may be out of range.
using Runner = bool (*)(const Job&);

}  // namespace neaw
