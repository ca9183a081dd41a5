// Matrices in strips two vectors wide, and the register tile that multiplies them.
#pragma once

#include <algorithm>
#include <vector>

#include "common/simd.h"

namespace neaw::NEAW_ISA {

template <class T>
constexpr int kStrip = 2 * kLanes<T>;
constexpr int kTileRows = NEAW_VECTOR_BYTES == 64 ? 8 : 4;  // half the registers; divides kStrip

// Zeroed, and aligned to cache lines.
template <class T>
class Buffer {
 public:
  explicit Buffer(int64_t count) : lines_(ceil_div(count * sizeof(T), sizeof(Line))) {}
  T* data() { return reinterpret_cast<T*>(lines_.data()); }

 private:
  struct alignas(64) Line {
    T values[64 / sizeof(T)];
  };
  std::vector<Line> lines_;
};

// A matrix, padded with zeros to whole squares, and stored as [strip of columns][row][kStrip].
template <class T>
class Strips {
 public:
  Strips(int64_t rows, int64_t columns)
      : rows_(round_up(rows, kStrip<T>)), values_(rows_ * round_up(columns, kStrip<T>)) {}

  T* at(int64_t row, int64_t column) {
    const uint64_t place = column;
    return values_.data() + (place / kStrip<T> * rows_ + row) * kStrip<T> + place % kStrip<T>;
  }

  // Copies the squares that hold the first rows and columns.
  void transpose_into(Strips& other, int64_t rows, int64_t columns) {
    constexpr int L = kLanes<T>;
    for (int64_t column = 0; column < round_up(columns, kStrip<T>); column += L) {
      for (int64_t row = 0; row < round_up(rows, kStrip<T>); row += L) {
        const T* from = at(row, column);
        T* to = other.at(column, row);
        Vec<T> square[L];
        NEAW_UNROLL
        for (int i = 0; i < L; ++i) square[i] = load(from + i * kStrip<T>);
        transpose<T>(square);
        NEAW_UNROLL
        for (int i = 0; i < L; ++i) store(to + i * kStrip<T>, square[i]);
      }
    }
  }

 private:
  int64_t rows_;
  Buffer<T> values_;
};

// kTileRows rows of one strip of a product.
template <class T>
struct Tile {
  static constexpr int kVectors = 2 * kTileRows, kSize = kTileRows * kStrip<T>;
  Vec<T> sums[kVectors] = {};

  // Adds left[row * RowStride + k * DepthStride] times row k of the strip `right`, for each k below `depth`.
  template <int RowStride, int DepthStride>
  NEAW_INLINE void add(const T* left, const T* right, int64_t depth) {
    for (int64_t k = 0; k < depth; ++k, left += DepthStride, right += kStrip<T>) {
      const Vec<T> low = load(right), high = load(right + kLanes<T>);
      NEAW_UNROLL
      for (int row = 0; row < kTileRows; ++row) {
        const Vec<T> factor = splat(left[row * RowStride]);
        sums[2 * row] = fma(factor, low, sums[2 * row]);
        sums[2 * row + 1] = fma(factor, high, sums[2 * row + 1]);
      }
    }
  }

  NEAW_INLINE void store_to(T* strip) const {
    NEAW_UNROLL
    for (int i = 0; i < kVectors; ++i) store(strip + i * kLanes<T>, sums[i]);
  }

  static NEAW_INLINE void prefetch(const T* tile) {
    NEAW_UNROLL
    for (int i = 0; i < kSize; i += 64 / sizeof(T)) __builtin_prefetch(tile + i);
  }
};

}  // namespace neaw::NEAW_ISA
