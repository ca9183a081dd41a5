// The neurons as the search reads them: across the lanes, so that one pixel meets many of them at a time.
//
// The score |w|^2 / 2 - x.w loses what is small beside the norms. So a channel whose weights lie far from 0 for their
// spread is first moved by a centre: its weight closest to their mean, which keeps integers exact. The other channels
// stay, and so do their zeros.
#pragma once

#include <algorithm>
#include <cmath>

#include "conv/kernels.h"
#include "cpu/search.h"

namespace neaw::NEAW_ISA {

template <class T>
class Panels {
  static constexpr int L = kLanes<T>;

 public:
  Panels(const ConvJob& job, Arena& arena)
      : job_(job),
        weight_(static_cast<const T*>(job.weight)),
        inputs_(job.inputs()),
        vectors_(ceil_div(job.neurons, L)),
        sums_(arena.take<T>(inputs_)),
        squares_(arena.take<T>(inputs_)),
        centre_(arena.take<T>(inputs_)),
        entries_(arena.take<Vec<T>>(vectors_ * inputs_)),
        half_norms_(arena.take<Vec<T>>(vectors_)) {}

  int64_t vectors() const { return vectors_; }
  // [inputs, width]: centre - w, for the panel that begins with the vector `first`.
  const Vec<T>* entries(int64_t first) const { return entries_ + first * inputs_; }
  const Vec<T>* half_norms(int64_t first) const { return half_norms_ + first; }
  const T* centre() const { return centre_; }
  bool moved() const {
    return std::any_of(centre_, centre_ + job_.channels, [](T centre) { return centre != 0; });
  }

  // On return the centre stands.
  void find_centre(Team team) const {
    sum_columns(team.begin(inputs_), team.end(inputs_));
    team.barrier();
    for (int64_t channel = team.begin(job_.channels); channel < team.end(job_.channels); ++channel) {
      const T centre = centre_of(channel);
      for (int64_t d = channel; d < inputs_; d += job_.channels) centre_[d] = centre;
    }
    team.barrier();
  }

  // Panels of `width` vectors; the last may have fewer. They stand after the team's next barrier.
  void lay_out(Team team, int64_t width) const {
    for (int64_t vector = team.begin(vectors_); vector < team.end(vectors_); ++vector) lay_out(vector, width);
  }

 private:
  void sum_columns(int64_t begin, int64_t end) const {
    T* __restrict sums = sums_, * __restrict squares = squares_;
    for (int64_t d = begin; d < end; ++d) sums[d] = squares[d] = 0;
    for (int64_t k = 0; k < job_.neurons; ++k) {
      const T* w = weight_ + k * inputs_;
      for (int64_t d = begin; d < end; ++d) sums[d] += w[d], squares[d] += w[d] * w[d];
    }
  }

  T centre_of(int64_t channel) const {
    const double count = double(job_.neurons) * job_.runs * job_.run;
    double mean = 0, square = 0;
    for (int64_t d = channel; d < inputs_; d += job_.channels) mean += sums_[d] / count, square += squares_[d] / count;
    if (!(mean * mean > 4 * (square - mean * mean))) return 0;
    T closest = weight_[channel];
    for (int64_t at = channel; at < job_.neurons * inputs_; at += job_.channels) {
      if (std::abs(weight_[at] - mean) < std::abs(closest - mean)) closest = weight_[at];
    }
    return closest;
  }

  void lay_out(int64_t vector, int64_t width) const {
    const int64_t first = vector / width * width, stride = min(width, vectors_ - first);
    Vec<T>* column = entries_ + first * inputs_ + (vector - first);
    Vec<T> norm{};
    for (int64_t d = 0; d < inputs_; d += L) {
      Vec<T> square[L], part{};
      for (int i = 0; i < L; ++i) {
        const T* w = weight_ + min(vector * L + i, job_.neurons - 1) * inputs_;
        square[i] = load_some(centre_ + d, inputs_ - d) - load_some(w + d, inputs_ - d);
      }
      transpose<T>(square);
      for (int i = 0; i < min<int64_t>(L, inputs_ - d); ++i) {
        column[(d + i) * stride] = square[i];
        part = fma(square[i], square[i], part);
      }
      norm += part;
    }
    const auto exists = lane_numbers<T>() < Int<T>(job_.neurons - vector * L);
    half_norms_[vector] = exists ? norm * T(0.5) : splat(kInfinity<T>);
  }

  const ConvJob& job_;
  const T* weight_;
  int64_t inputs_, vectors_;
  T *sums_, *squares_, *centre_;
  Vec<T>*entries_, *half_norms_;
};

}  // namespace neaw::NEAW_ISA
