// One step of torch.optim.Adam at its defaults.
#pragma once

#include <cmath>

#include "common/simd.h"

namespace neaw::NEAW_ISA {

template <class V>
NEAW_INLINE V root(V v) {
  [[maybe_unused]] constexpr bool single = sizeof(Element<V>) == 4;
#if defined(__AVX512F__) && NEAW_VECTOR_BYTES == 64
  if constexpr (single) return _mm512_maskz_sqrt_ps(-1, v);  // GCC 12 warns of the unmasked form's own code
  else return _mm512_maskz_sqrt_pd(-1, v);
#elif defined(NEAW_X86)
  if constexpr (single) return NEAW_X86(sqrt_ps)(v);
  else return NEAW_X86(sqrt_pd)(v);
#else
  for (int lane = 0; lane < kLanes<Element<V> >; ++lane) v[lane] = std::sqrt(v[lane]);
  return v;
#endif
}

// Parameters, and their moments in the same layout.
template <class T>
struct Learned {
  T *value, *mean, *square;

  Learned operator+(int64_t offset) const { return {value + offset, mean + offset, square + offset}; }
};

template <class T>
class Adam {
 public:
  // `step` counts from 1.
  Adam(double lr, int64_t step) {
    const double square_correction = std::sqrt(1 - std::pow(kBeta2, step));
    rate_ = T(lr * square_correction / (1 - std::pow(kBeta1, step)));
    eps_ = T(kEps * square_correction);
  }

  // Moves the first `count` parameters, or a whole vector of them.
  NEAW_INLINE void apply(Learned<T> to, Vec<T> grad, int64_t count = kLanes<T>) const {
    const Vec<T> mean = fma(load_some(to.mean, count), splat(T(kBeta1)), grad * T(1 - kBeta1));
    const Vec<T> square = fma(load_some(to.square, count), splat(T(kBeta2)), grad * grad * T(1 - kBeta2));
    store_some(to.mean, mean, count);
    store_some(to.square, square, count);
    store_some(to.value, fma(mean / (root(square) + eps_), splat(-rate_), load_some(to.value, count)), count);
  }

 private:
  static constexpr double kBeta1 = 0.9, kBeta2 = 0.999, kEps = 1e-8;
  T rate_, eps_;
};

}  // namespace neaw::NEAW_ISA
