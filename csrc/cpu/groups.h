// Sorts a chunk of one-hot points s * e_j into groups that share j and the sign of s, each ordered by s.
#pragma once

#include <algorithm>

#include "cpu/search.h"

namespace neaw::NEAW_ISA {

template <class T>
class Groups {
  // An item is a point's column, then a 16-bit rank that never decreases with its value, then its number.
  using Item = uint64_t;
  using Bits = std::make_unsigned_t<Int<T>>;
  static constexpr int kRankBits = 16, kColumnShift = kChunkBits + kRankBits;
  static constexpr Item kPointMask = kChunk - 1;

 public:
  struct Group {
    int32_t column, first, last;  // its entries, both ends included
    T low, high;
  };

  // Equal points make one entry; so do all with s = 0, which are one vector whatever their j.
  T* value;         // of each entry
  int32_t* point;   // the lowest point of each entry
  int32_t* entry;   // of each point
  Group* groups;
  int count = 0;

  Groups(int chunk, Arena& arena)
      : value(arena.take<T>(chunk + 1)),
        point(arena.take<int32_t>(chunk + 1)),
        entry(arena.take<int32_t>(chunk)),
        groups(arena.take<Group>(chunk + 1)),
        items_(arena.take<Item>(chunk + 1)),
        spare_(arena.take<Item>(chunk + 1)) {}

  __attribute__((noinline)) void build(const T* s, const int64_t* index, int size, int64_t columns) {
    const int items = rank(s, index, size, columns);
    sort(items, columns);
    order_equal_ranks(s, items);
    collect(s, size, items);
  }

 private:
  // Unsigned integers in the order of the floats.
  static NEAW_INLINE Bits ordered(T s) {
    const Int<T> bits = bit_cast<Int<T>>(s);
    return Bits(bits ^ ((bits >> (8 * sizeof(T) - 1)) | std::numeric_limits<Int<T>>::min()));
  }

  static NEAW_INLINE bool non_zero(T s) { return Bits(bit_cast<Bits>(s) << 1) != 0; }

  int rank(const T* s, const int64_t* index, int size, int64_t columns) {
    Bits low = ~Bits{0}, high = 0;
    for (int i = 0; i < size; ++i) {
      const Bits keep = -Bits(non_zero(s[i]));
      low = min<Bits>(low, ordered(s[i]) | ~keep);
      high = max<Bits>(high, ordered(s[i]) & keep);
    }
    const int shift = max(0, 64 - __builtin_clzll(Bits(high - low) | 1) - kRankBits);
    Item* items = items_;
    int count = 0;
    for (int i = 0; i < size; ++i) {
      const Item column = min<Item>(index[i], columns - 1);
      items[count] = column << kColumnShift | Item((ordered(s[i]) - low) >> shift) << kChunkBits | i;
      count += non_zero(s[i]);
    }
    return count;
  }

  // Least significant byte first. A comparison sort would mispredict a branch for every other item it touched.
  void sort(int count, int64_t columns) {
    if (count < 32) return std::sort(items_, items_ + count, [](Item a, Item b) { return a < b; });
    const int bytes = kRankBits / 8 + ceil_div(64 - __builtin_clzll((columns - 1) | 1), 8);
    uint32_t cursors[6][256];
    std::memset(cursors, 0, bytes * sizeof cursors[0]);
    for (int i = 0; i < count; ++i) {
      const Item digits = items_[i] >> kChunkBits;
      ++cursors[0][digits & 255], ++cursors[1][digits >> 8 & 255], ++cursors[2][digits >> 16 & 255];
      for (int byte = 3; byte < bytes; ++byte) ++cursors[byte][digits >> 8 * byte & 255];
    }
    for (int byte = 0; byte < bytes; ++byte) {
      uint32_t start = 0, *cursor = cursors[byte];
      for (int digit = 0; digit < 256; ++digit) start += std::exchange(cursor[digit], start);
      const Item* from = items_;
      Item* to = spare_;
      const int shift = kChunkBits + 8 * byte;
      for (int i = 0; i < count; ++i) to[cursor[from[i] >> shift & 255]++] = from[i];
      std::swap(items_, spare_);
    }
  }

  void order_equal_ranks(const T* s, int count) {
    Item* items = items_;
    const auto before = [s](Item a, Item b) {
      const Bits first = ordered(s[a & kPointMask]), second = ordered(s[b & kPointMask]);
      return first < second || (first == second && a < b);
    };
    items[count] = ~Item{0};
    for (int i = 0; i < count; ++i) {
      if ((items[i] ^ items[i + 1]) > kPointMask) continue;
      const int first = i;
      while ((items[i] ^ items[i + 1]) <= kPointMask) ++i;
      if (!std::is_sorted(items + first, items + i + 1, before)) std::sort(items + first, items + i + 1, before);
    }
  }

  void collect(const T* s, int size, int items) {
    // Zeros take the entry 0, so the sorted items never need to name them.
    int entries = 0, found = 0;
    std::memset(entry, 0, size * sizeof(int32_t));
    if (items < size) {
      value[0] = 0;
      point[0] = std::find_if(s, s + size, [](T v) { return !non_zero(v); }) - s;
      groups[0].column = groups[0].first = 0;
      entries = found = 1;
    }
    Item last_group = ~Item{0};
    Bits last_bits = 0;
    for (int i = 0; i < items; ++i) {
      const int p = items_[i] & kPointMask;
      const Bits bits = bit_cast<Bits>(s[p]);
      const Item column = items_[i] >> kColumnShift, group = column << 1 | bits >> (8 * sizeof(T) - 1);
      // Written ahead, and kept only if the counter then moves on.
      value[entries] = s[p], point[entries] = p;
      groups[found].column = column, groups[found].first = entries;
      found += group != last_group;
      entries += (group != last_group) | (bits != last_bits);
      entry[p] = entries - 1;
      last_group = group, last_bits = bits;
    }
    count = found;
    for (int g = 0; g < count; ++g) {
      Group& group = groups[g];
      group.last = (g + 1 < count ? groups[g + 1].first : entries) - 1;
      group.low = value[group.first], group.high = value[group.last];
    }
  }

  Item *items_, *spare_;
};

}  // namespace neaw::NEAW_ISA
