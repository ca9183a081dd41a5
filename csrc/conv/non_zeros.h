// The images' entries that are not 0. A WTA map has one a pixel and a pooled one a few, however many its channels.
#pragma once

#include <algorithm>

#include "conv/kernels.h"
#include "cpu/search.h"

namespace neaw::NEAW_ISA {

template <class T>
struct Entry {
  Int<T> place;
  T value;
};

// A patch's entries. Their places in a neuron are counted from `origin`. The entry at `end` may be read, not used.
template <class T>
struct List {
  const Entry<T>*begin, *end;
  int64_t origin;
};

template <class T>
class NonZeros {
  static constexpr int kEntries = kLanes<T> / 2;  // in a vector

 public:
  static constexpr int kSlack = 2 * kEntries;  // `list` reads and writes so many entries at a time

  NonZeros(const ConvJob& job, Arena& arena)
      : job_(job),
        step_(step_of(job)),
        across_(step_ ? std::lower_bound(job.starts, job.starts + job.patches, step_) - job.starts : job.patches),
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

  // Lists `count` patches in `room`. One that lies a run below another shares the rest of that one's list.
  template <class Patch>
  void list(const Patch* patches, int count, List<T>* lists, Entry<T>* room) const {
    const int64_t runs = job_.runs, length = job_.run * job_.channels, *starts = job_.starts, *offsets = job_.offsets;
    for (int column = 0; column < min<int64_t>(across_, count); ++column) {
      List<T> list{};
      for (int64_t i = column, image = -1, above = 0; i < count; i += across_) {
        const int64_t start = starts[patches[i].number];
        int64_t run = 0;
        if (patches[i].image == image && start - above == step_) {
          list.begin += firsts_of(image)[above + job_.run] - firsts_of(image)[above];
          list.origin += length, run = runs - 1;
        } else {
          list = {room, room, 0};
        }
        image = patches[i].image, above = start;
        for (; run < runs; ++run) room = append(image, start + offsets[run], list.origin + run * length, room);
        list.end = room;
        lists[i] = list;
      }
    }
  }

 private:
  // The pixels from each run of a patch to the next, or 0 unless there is one such distance.
  static int64_t step_of(const ConvJob& job) {
    for (int64_t run = 2; run < job.runs; ++run) {
      if (job.offsets[run] != run * job.offsets[1]) return 0;
    }
    return job.runs > 1 ? job.offsets[1] : 0;
  }

  // Copies the entries of the run that begins at `pixel`, with their places counted from `place`.
  NEAW_INLINE Entry<T>* append(int64_t image, int64_t pixel, int64_t place, Entry<T>* to) const {
    const Int<T>* firsts = firsts_of(image) + pixel;
    const Entry<T>* from = entries_of(image) + firsts[0];
    const int64_t size = firsts[job_.run] - firsts[0];
    const IVec<T> shift = ((lane_numbers<T>() & 1) == 0) & Int<T>(place - pixel * job_.channels);
    int64_t i = 0;
    do {
      move(from + i, to + i, shift);
      move(from + i + kEntries, to + i + kEntries, shift);
    } while ((i += kSlack) < size);
    return to + size;
  }

  // A vector at a time: GCC copies a pair of them through the stack in halves, and then stalls on reading them whole.
  static NEAW_INLINE void move(const Entry<T>* from, Entry<T>* to, IVec<T> shift) {
    store(&to->place, load(&from->place) + shift);
  }

  Entry<T>* entries_of(int64_t image) const { return entries_ + image * (job_.area * job_.channels + kSlack); }
  Int<T>* firsts_of(int64_t image) const { return firsts_ + image * (job_.area + 1); }

  const ConvJob& job_;
  const int64_t step_, across_;  // from a patch to the one below it: in pixels, and in patches
  Entry<T>* entries_;
  Int<T>* firsts_;  // each pixel's first entry
};

}  // namespace neaw::NEAW_ISA
