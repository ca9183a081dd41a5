// Sorts up to kChunk points by column, then value, then number. Zeros come first, whatever their column.
#pragma once

#include <algorithm>

#include "cpu/search.h"

namespace neaw::NEAW_ISA {

template <class T>
class Order {
  // An item is a point's column, then a 16-bit rank that never decreases with its value, then its number.
  // Zeros have the column 0 and the rank 0, which no other point has.
  using Item = uint64_t;
  using Bits = std::make_unsigned_t<Int<T>>;
  static constexpr int kRankBits = 16, kColumnShift = kChunkBits + kRankBits;
  static constexpr Item kPointMask = kChunk - 1;

 public:
  int zeros = 0;
  bool any_negative = false;

  Order(int capacity, Arena& arena) : items_(arena.take<Item>(capacity + 1)), spare_(arena.take<Item>(capacity + 1)) {}

  int point(int place) const { return items_[place] & kPointMask; }
  int64_t column(int place) const { return items_[place] >> kColumnShift; }  // one past the end differs from all

  // Without `index`, all points are in one column.
  __attribute__((noinline)) void sort(const T* s, const int64_t* index, int size, int64_t columns) {
    rank(s, index, size, columns, items_);
    sort_items(size, columns);
    items_[size] = ~Item{0};
    for (Item *item = items_ + zeros, *end = items_ + size; item < end; ++item) {
      if (__builtin_expect((item[0] ^ item[1]) <= kPointMask, 0)) item = order_run(s, item);
    }
  }

 private:
  // Unsigned integers in the order of the floats.
  static NEAW_INLINE Bits ordered(T s) {
    const Int<T> bits = bit_cast<Int<T>>(s);
    return Bits(bits ^ ((bits >> (8 * sizeof(T) - 1)) | std::numeric_limits<Int<T>>::min()));
  }

  static NEAW_INLINE Bits mask_non_zero(T s) { return -Bits(Bits(bit_cast<Bits>(s) << 1) != 0); }

  void rank(const T* s, const int64_t* index, int size, int64_t columns, Item* __restrict items) {
    Bits low = ~Bits{0}, high = 0, count = size;
    for (int i = 0; i < size; ++i) {
      const Bits keep = mask_non_zero(s[i]);
      low = min<Bits>(low, ordered(s[i]) | ~keep);
      high = max<Bits>(high, ordered(s[i]) & keep);
      count += keep;
    }
    zeros = count, any_negative = low < ordered(0);
    const int shift = max(0, 64 - __builtin_clzll(Bits(high - low) | 1) - kRankBits);
    for (int i = 0; i < size; ++i) {
      const Bits keep = mask_non_zero(s[i]), rank = max<Bits>((ordered(s[i]) - low) >> shift, 1) & keep;
      const uint32_t column = index ? min<uint32_t>(index[i], columns - 1) & keep : 0;
      items[i] = Item(column) << kColumnShift | uint32_t(rank << kChunkBits | i);
    }
  }

  // Least significant byte first. A comparison sort would mispredict a branch for every other item it touched.
  void sort_items(int size, int64_t columns) {
    if (size < 32) return std::sort(items_, items_ + size, [](Item a, Item b) { return a < b; });
    const int bytes = kRankBits / 8 + (columns > 1 ? ceil_div(64 - __builtin_clzll(columns - 1), 8) : 0);
    uint32_t cursors[6][256];
    std::memset(cursors, 0, bytes * sizeof cursors[0]);
    for (int i = 0; i < size; ++i) {
      const Item digits = items_[i] >> kChunkBits;
      ++cursors[0][digits & 255], ++cursors[1][digits >> 8 & 255];
      if (bytes > 2) ++cursors[2][digits >> 16 & 255];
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

  // Puts a run of equal ranks in its exact order, and returns its last item.
  __attribute__((noinline)) static Item* order_run(const T* s, Item* first) {
    Item* last = first;
    while ((last[0] ^ last[1]) <= kPointMask) ++last;
    const auto before = [s](Item a, Item b) {
      const Bits one = ordered(s[a & kPointMask]), other = ordered(s[b & kPointMask]);
      return one < other || (one == other && a < b);
    };
    if (!std::is_sorted(first, last + 1, before)) std::sort(first, last + 1, before);
    return last;
  }

  Item *items_, *spare_;
};

}  // namespace neaw::NEAW_ISA
