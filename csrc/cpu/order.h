// Sorts up to kChunk values, and equal ones by their number.
#pragma once

#include <algorithm>

#include "cpu/search.h"

namespace neaw::NEAW_ISA {

template <class T>
class Order {
  // An item is a 16-bit rank that never decreases with the value, then the value's number.
  using Item = uint32_t;
  using Bits = std::make_unsigned_t<Int<T>>;
  static constexpr int kRankBits = 16;
  static constexpr Item kNumberMask = kChunk - 1;

 public:
  Order(int capacity, Arena& arena) : items_(arena.take<Item>(capacity + 1)), spare_(arena.take<Item>(capacity + 1)) {}

  int number(int place) const { return items_[place] & kNumberMask; }

  __attribute__((noinline)) void sort(const T* values, int size) {
    rank(values, size, items_);
    sort_items(size);
    items_[size] = ~Item{0};
    for (Item *item = items_, *end = items_ + size; item < end; ++item) {
      if (__builtin_expect((item[0] ^ item[1]) <= kNumberMask, 0)) item = order_run(values, item);
    }
  }

 private:
  // Unsigned integers in the order of the floats.
  static NEAW_INLINE Bits ordered(T value) {
    const Int<T> bits = bit_cast<Int<T>>(value);
    return Bits(bits ^ ((bits >> (8 * sizeof(T) - 1)) | std::numeric_limits<Int<T>>::min()));
  }

  static void rank(const T* values, int size, Item* __restrict items) {
    Bits low = ~Bits{0}, high = 0;
    for (int i = 0; i < size; ++i) low = min(low, ordered(values[i])), high = max(high, ordered(values[i]));
    const int shift = max(0, 64 - __builtin_clzll(Bits(high - low) | 1) - kRankBits);
    for (int i = 0; i < size; ++i) items[i] = Item((ordered(values[i]) - low) >> shift) << kChunkBits | i;
  }

  // Least significant byte first. A comparison sort would mispredict a branch for every other item it touched.
  void sort_items(int size) {
    if (size < 32) return std::sort(items_, items_ + size, [](Item a, Item b) { return a < b; });
    uint32_t cursors[2][256] = {};
    for (int i = 0; i < size; ++i) {
      const Item digits = items_[i] >> kChunkBits;
      ++cursors[0][digits & 255], ++cursors[1][digits >> 8 & 255];
    }
    for (int byte = 0; byte < 2; ++byte) {
      const int shift = kChunkBits + 8 * byte;
      uint32_t start = 0, *cursor = cursors[byte];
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
  __attribute__((noinline)) static Item* order_run(const T* values, Item* first) {
    Item* last = first;
    while ((last[0] ^ last[1]) <= kNumberMask) ++last;
    const auto before = [values](Item a, Item b) {
      const Bits one = ordered(values[a & kNumberMask]), other = ordered(values[b & kNumberMask]);
      return one < other || (one == other && a < b);
    };
    if (!std::is_sorted(first, last + 1, before)) std::sort(first, last + 1, before);
    return last;
  }

  Item *items_, *spare_;
};

}  // namespace neaw::NEAW_ISA
