// A learning rule as kernels see it: w_k changes by sum(alpha * (x - gamma * w_k)) / n_c.
#pragma once

namespace neaw {

// Mirrors Coefficient in neaw_kernels/rules.py. With a gate, the sum runs over the neuron's nearest point;
// otherwise over the points that it won.
enum class Coefficient : int { zero = 0, one = 1, value = 2, gate = 3 };

struct Rule {
  Coefficient alpha, gamma;
  double a, b;  // the gate is a below a neuron's fair share of the cloud, and -b above it
};

constexpr double kLimit = 1e15;  // LIMIT in neaw_kernels/checks/values.py

}  // namespace neaw
