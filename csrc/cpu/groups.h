// Sorts a chunk of one-hot points s * e_j into groups that share j and the sign of s, each ordered by s.
// The points with s = 0 are one vector whatever their j, and make one group.
#pragma once

#include <algorithm>

#include "cpu/search.h"

namespace neaw::NEAW_ISA {

template <class T>
class Groups {
  // An item is a point's column, then a 16-bit rank that never decreases with its value, then its number.
  // Zeros have the column 0 and the rank 0, which no other point has.
  using Item = uint64_t;
  using Bits = std::make_unsigned_t<Int<T>>;
  static constexpr int kRankBits = 16, kColumnShift = kChunkBits + kRankBits;
  static constexpr Item kPointMask = kChunk - 1;

 public:
  struct Group {
    int32_t column, first, last;  // its places in the sorted order, both ends included
    T low, high;
  };

  T* value;         // at each place
  int32_t* lowest;  // at each place, the lowest of the points that equal the one there
  Group* groups;
  int count = 0;
  bool any_negative = false;

  Groups(int chunk, Arena& arena)
      : value(arena.take<T>(chunk)),
        lowest(arena.take<int32_t>(chunk)),
        groups(arena.take<Group>(chunk)),
        items_(arena.take<Item>(chunk + 1)),
        spare_(arena.take<Item>(chunk + 1)) {}

  int point_of(int place) const { return items_[place] & kPointMask; }
  int64_t column_of(int place) const { return items_[place] >> kColumnShift; }

  __attribute__((noinline)) void build(const T* s, const int64_t* index, int size, int64_t columns) {
    const int zeros = rank(s, index, size, columns, items_);
    sort(size, columns);
    collect(s, zeros, size);
  }

 private:
  // Unsigned integers in the order of the floats.
  static NEAW_INLINE Bits ordered(T s) {
    const Int<T> bits = bit_cast<Int<T>>(s);
    return Bits(bits ^ ((bits >> (8 * sizeof(T) - 1)) | std::numeric_limits<Int<T>>::min()));
  }

  static NEAW_INLINE Bits mask_non_zero(T s) { return -Bits(Bits(bit_cast<Bits>(s) << 1) != 0); }

  // Returns the number of zeros.
  int rank(const T* s, const int64_t* index, int size, int64_t columns, Item* __restrict items) {
    Bits low = ~Bits{0}, high = 0, zeros = size;
    for (int i = 0; i < size; ++i) {
      const Bits keep = mask_non_zero(s[i]);
      low = min<Bits>(low, ordered(s[i]) | ~keep);
      high = max<Bits>(high, ordered(s[i]) & keep);
      zeros += keep;
    }
    any_negative = low < ordered(0);
    const int shift = max(0, 64 - __builtin_clzll(Bits(high - low) | 1) - kRankBits);
    for (int i = 0; i < size; ++i) {
      const Bits keep = mask_non_zero(s[i]), rank = max<Bits>((ordered(s[i]) - low) >> shift, 1) & keep;
      const uint32_t column = min<uint32_t>(index[i], columns - 1) & keep;
      items[i] = Item(column) << kColumnShift | uint32_t(rank << kChunkBits | i);
    }
    return zeros;
  }

  // Least significant byte first. A comparison sort would mispredict a branch for every other item it touched.
  __attribute__((noinline)) void sort(int size, int64_t columns) {
    if (size < 32) return std::sort(items_, items_ + size, [](Item a, Item b) { return a < b; });
    const int bytes = kRankBits / 8 + ceil_div(64 - __builtin_clzll((columns - 1) | 1), 8);
    uint32_t cursors[6][256];
    std::memset(cursors, 0, bytes * sizeof cursors[0]);
    for (int i = 0; i < size; ++i) {
      const Item digits = items_[i] >> kChunkBits;
      ++cursors[0][digits & 255], ++cursors[1][digits >> 8 & 255], ++cursors[2][digits >> 16 & 255];
    }
    for (int byte = 0; byte < bytes; ++byte) {
      const int shift = kChunkBits + 8 * byte;
      uint32_t start = 0, *cursor = cursors[byte];
      for (int i = 0; byte >= 3 && i < size; ++i) ++cursor[items_[i] >> shift & 255];
      NEAW_UNROLL
      for (int digit = 0; digit < 256; ++digit) start += std::exchange(cursor[digit], start);
      int i = 0;
      for (; i + 4 <= size; i += 4) scatter<4>(items_ + i, spare_, cursor, shift);
      for (; i < size; ++i) scatter<1>(items_ + i, spare_, cursor, shift);
      std::swap(items_, spare_);
    }
  }

  // Where digits repeat, a cursor's load waits for every earlier store; so several cursors move before any item does.
  template <int kCount>
  static NEAW_INLINE void scatter(const Item* from, Item* to, uint32_t* cursor, int shift) {
    Item items[kCount];
    uint32_t places[kCount];
    for (int i = 0; i < kCount; ++i) items[i] = from[i];
    for (int i = 0; i < kCount; ++i) places[i] = cursor[items[i] >> shift & 255]++;
    asm volatile("" ::: "memory");
    for (int i = 0; i < kCount; ++i) to[places[i]] = items[i];
  }

  // Puts the places [first, last], whose ranks are equal, in their exact order.
  __attribute__((noinline)) void order_run(const T* s, int first, int last) {
    const auto before = [s](Item a, Item b) {
      const Bits one = ordered(s[a & kPointMask]), other = ordered(s[b & kPointMask]);
      return one < other || (one == other && a < b);
    };
    if (!std::is_sorted(items_ + first, items_ + last + 1, before)) std::sort(items_ + first, items_ + last + 1, before);
    for (int i = first; i <= last; ++i) {
      value[i] = s[point_of(i)];
      lowest[i] = i > first && value[i] == value[i - 1] ? lowest[i - 1] : point_of(i);
    }
  }

  void collect(const T* s, int zeros, int size) {
    Item* items = items_;
    T* values = value;
    int32_t* points = lowest;
    count = 0;
    if (zeros) {
      std::fill_n(values, zeros, T(0));
      points[0] = point_of(0);
      groups[count++] = {0, 0, 0, 0, 0};  // its first place stands for all
    }
    items[size] = ~Item{0};
    for (int i = zeros, first = zeros; i < size; ++i) {
      if (__builtin_expect((items[i] ^ items[i + 1]) <= kPointMask, 0)) {
        const int start = i;
        while ((items[i] ^ items[i + 1]) <= kPointMask) ++i;
        order_run(s, start, i);
      } else {
        values[i] = s[points[i] = items[i] & kPointMask];
      }
      if ((items[i] ^ items[i + 1]) >> kColumnShift) add_column(std::exchange(first, i + 1), i);
    }
  }

  NEAW_INLINE void add_column(int first, int last) {
    const auto add = [&](int from, int to) { groups[count++] = {int32_t(column_of(from)), from, to, value[from], value[to]}; };
    int positive = first;
    while (any_negative && positive <= last && value[positive] < 0) ++positive;
    if (positive > first) add(first, positive - 1);
    if (positive <= last) add(positive, last);
  }

  Item *items_, *spare_;
};

}  // namespace neaw::NEAW_ISA
