// Upper bounds on |value|, from which a step is known to be safe before it writes anything.
#pragma once

#include "common/simd.h"

namespace neaw::NEAW_ISA {

// The larger bound, where NaN counts as infinite.
NEAW_INLINE double wider(double bound, double other) {
  return other <= bound ? bound : other == other ? other : kInfinity<double>;
}

// Without their sign, floats order as their bits do, with NaN above infinity.
template <class T>
NEAW_INLINE IVec<T> size_bits(Vec<T> v) {
  return bit_cast<IVec<T>>(v) & std::numeric_limits<Int<T>>::max();
}

// Of the lanes, which hold size_bits.
template <class T>
NEAW_INLINE double magnitude(IVec<T> most) {
  return wider(0, bit_cast<T>(largest(most)));
}

template <class T>
double magnitude(const T* values, int64_t n) {
  constexpr int L = kLanes<T>;
  const auto bits = [](Vec<T> v) { return size_bits<T>(v); };
  IVec<T> most{};
  int64_t i = 0;
  for (; i + 2 * L <= n; i += 2 * L) most = max(most, max(bits(load(values + i)), bits(load(values + i + L))));
  for (; i < n; i += L) most = max(most, bits(load_some(values + i, n - i)));
  return magnitude<T>(most);
}

}  // namespace neaw::NEAW_ISA
