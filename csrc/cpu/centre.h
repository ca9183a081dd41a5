// The point by which wide.h moves both sides before it expands |x - w|^2.
//
// In each column it is the weights' mean, rounded to the coarsest power of two that divides them all. That is no
// further from the mean than any weight is, and it keeps integers exact, so that they tie exactly.
#pragma once

#include "cpu/magnitude.h"
#include "cpu/search.h"

namespace neaw::NEAW_ISA {

// Rows that meet few others are used up faster than the hardware alone fetches them from memory.
NEAW_INLINE void prefetch_ahead(const void* place, uintptr_t bytes = 8192) {
  __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(place) + bytes));
}

// What some columns' weights have shown so far.
template <class T>
struct Columns {
  Vec<T> first, grid;
  Vec<T> total, pending;  // of differences from the first row, so that they hold at any offset

  NEAW_INLINE void add(Vec<T> w) {
    const IVec<T> bits = size_bits<T>(w);
    pending += w - first;
    // The value of the lowest set bit. For a power of two it comes out too small, which does no harm.
    const Vec<T> lowest = bit_cast<Vec<T>>(bits) - bit_cast<Vec<T>>(bits & (bits - 1));
    grid = bits != 0 ? min(lowest, grid) : grid;
  }

  // What the total cannot take stays pending, so the mean is right for any number of rows.
  NEAW_INLINE void settle() {
    const Vec<T> before = std::exchange(total, total + pending);
    pending -= total - before;
  }

  NEAW_INLINE Vec<T> centre(int64_t rows) const {
    constexpr T kWhole = 1 / std::numeric_limits<T>::epsilon();  // from here on, every float is an integer
    const Vec<T> mean = first + total / T(rows);
    const Vec<T> unit = bit_cast<Vec<T>>(bit_cast<IVec<T>>(grid) & bit_cast<Int<T>>(kInfinity<T>));
    const Vec<T> shift = unit * (T(1.5) * kWhole);
    const IVec<T> coarse = (bit_cast<Vec<T>>(size_bits<T>(mean)) < unit * (kWhole / 2)) & (shift < kInfinity<T>);
    return coarse ? mean + shift - shift : mean;
  }
};

// Writes the centre's columns [begin, end), which start on a vector, in one pass. Returns a bound on their magnitudes.
template <class T>
double find_centre(const Weights<T>& w, int64_t set, int64_t begin, int64_t end, T* centre) {
  constexpr int L = kLanes<T>, kWidth = 1024, kStrip = 8;
  IVec<T> most{};
  for (; begin < end; begin += kWidth) {
    const int width = min<int64_t>(kWidth, end - begin);
    const auto row = [&](int64_t k, int d) { return load_some(w.row(set, k) + begin + d, width - d); };
    Columns<T> columns[kWidth / L];
    for (int d = 0; d < width; d += L) columns[d / L] = {row(0, d), splat(kInfinity<T>), Vec<T>{}, Vec<T>{}};
    // Rows in strips: memory is read nearly in order, and a column's state stays in registers.
    for (int64_t strip = 0; strip < w.neurons; strip += kStrip) {
      for (int d = 0; d < width; d += L) {
        Columns<T> running = columns[d / L];
        for (int64_t k = strip; k < min(strip + kStrip, w.neurons); ++k) {
          const Vec<T> entries = row(k, d);
          prefetch_ahead(w.row(set, k) + begin + d, max<uintptr_t>(kStrip * w.inputs * sizeof(T), 8192));
          running.add(entries);
          most = max(most, size_bits<T>(entries));
        }
        running.settle();
        columns[d / L] = running;
      }
    }
    for (int d = 0; d < width; d += L) store(centre + begin + d, columns[d / L].centre(w.neurons));
  }
  return magnitude<T>(most);
}

}  // namespace neaw::NEAW_ISA
