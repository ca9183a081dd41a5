// The images' entries that are not 0. A WTA map has one a pixel and a pooled one a few, however many its channels.
#pragma once

#include "conv/kernels.h"
#include "cpu/search.h"

namespace neaw::NEAW_ISA {

template <class T>
struct Entry {
  Int<T> place;
  T value;
};

template <class T>
class NonZeros {
  static constexpr int kEntries = kLanes<T> / 2;  // in a vector

 public:
  static constexpr int kSlack = 2 * kEntries;  // `list` reads and writes so many entries at a time

  NonZeros(const ConvJob& job, Arena& arena)
      : job_(job),
        entries_(arena.take<Entry<T>>(job.images * (job.area * job.channels + kSlack))),
        firsts_(arena.take<Int<T>>(job.images * (job.area + 1))) {}

  void find(int64_t image, const T* pixels) const {
    const int64_t area = job_.area, channels = job_.channels;
    Entry<T>* entries = entries_of(image);
    Int<T>*firsts = firsts_of(image), found = 0;
    for (int64_t pixel = 0, place = 0; pixel < area; ++pixel) {
      firsts[pixel] = found;
      const int64_t end = place + channels;
      for (; place + kLanes<T> <= end; place += kLanes<T>) {
        for (uint32_t lanes = lane_bits(load(pixels + place) != 0); lanes; lanes &= lanes - 1) {
          const Int<T> at = place + __builtin_ctz(lanes);
          entries[found++] = {at, pixels[at]};
        }
      }
      for (; place < end; ++place) {
        entries[found] = {Int<T>(place), pixels[place]};
        found += pixels[place] != 0;
      }
    }
    firsts[area] = found;
    std::memset(entries + found, 0, kSlack * sizeof(Entry<T>));
  }

  // Writes a patch's entries, with their places in a neuron, and returns how many there are.
  NEAW_INLINE int64_t list(int64_t image, int64_t patch, Entry<T>* to) const {
    const Entry<T>* entries = entries_of(image);
    const Int<T>* firsts = firsts_of(image);
    const int64_t start = job_.starts[patch], runs = job_.runs, length = job_.run, channels = job_.channels;
    const IVec<T> places = (lane_numbers<T>() & 1) == 0;
    int64_t count = 0;
    for (int64_t run = 0; run < runs; ++run) {
      const int64_t pixel = start + job_.offsets[run], first = firsts[pixel], size = firsts[pixel + length] - first;
      const IVec<T> shift = places & Int<T>((run * length - pixel) * channels);
      int64_t i = 0;
      do {
        IVec<T> moved[2];
        std::memcpy(moved, entries + first + i, sizeof moved);
        moved[0] += shift, moved[1] += shift;
        std::memcpy(to + count + i, moved, sizeof moved);
      } while ((i += kSlack) < size);
      count += size;
    }
    return count;
  }

 private:
  Entry<T>* entries_of(int64_t image) const { return entries_ + image * (job_.area * job_.channels + kSlack); }
  Int<T>* firsts_of(int64_t image) const { return firsts_ + image * (job_.area + 1); }

  const ConvJob& job_;
  Entry<T>* entries_;
  Int<T>* firsts_;  // each pixel's first entry
};

}  // namespace neaw::NEAW_ISA
