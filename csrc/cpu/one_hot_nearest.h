// The nearest points of a one-hot layer, for a wave of chunks.
//
// Each chunk is grouped by the thread that runs it. Then each thread takes its own neurons through all the chunks,
// so only groups pass between cores, never weights.
#pragma once

#include <vector>

#include "cpu/grouping.h"
#include "cpu/handover.h"
#include "cpu/terms.h"
#include "cpu/used_columns.h"

namespace neaw::NEAW_ISA {

template <class T>
class OneHotNearest {
  static constexpr int L = kLanes<T>;
  static constexpr int64_t kHandedPoints = 1 << 14;  // more would not stay in the cache

  struct alignas(64) Slot {
    Groups<T> groups;
    int64_t cloud = 0, first = 0, size = 0, set = 0;
    int thread = 0;
  };
  struct alignas(64) Scratch {
    Grouping<T> grouping;
    T* block;
  };

 public:
  // With `used`, `weights` is its copy.
  OneHotNearest(const Layer& layer, Weights<T> weights, const UsedColumns<T>* used, const Search<T>& search,
                Terms<T> terms, int64_t slots, int chunk, int threads, Arena& arena)
      : layer_(layer),
        w_(weights),
        used_(used),
        search_(search),
        terms_(terms),
        shared_(threads > 1 && slots * chunk <= kHandedPoints),
        found_(arena.take<Found<T>>(ceil_div(layer.neurons, kRowBlock))) {
    const int64_t room = round_up(chunk + Groups<T>::kOverread, 32);
    T* values = arena.take<T>(slots * room);
    int16_t* points = arena.take<int16_t>(slots * room);
    Group<T>* groups = arena.take<Group<T>>(slots * room);
    for (int64_t at = 0; at < slots * room; at += room)
      slots_.push_back({{values + at, points + at, groups + at, Groups<T>::longest_scan(w_.neurons)}});
    for (int thread = 0; thread < threads; ++thread) {
      scratch_.push_back({Grouping<T>(chunk, w_.inputs, arena), arena.take<T>(round_up(w_.inputs, L) * kRowBlock)});
    }
  }

  // Call some time before `group`.
  void claim_slot(int64_t number, int size) const {
    if (!shared_) return;
    claim(slots_[number].groups.groups, min<int64_t>(size, w_.inputs));
    claim(slots_[number].groups.values, size);
  }

  void group(int thread, int64_t number, int64_t cloud, int64_t first, const Chunk<T>& chunk) {
    Slot& slot = slots_[number];
    slot.cloud = cloud, slot.first = first, slot.size = chunk.size, slot.set = chunk.set, slot.thread = thread;
    if (chunk.size) scratch_[thread].grouping.build(chunk, slot.groups);
  }

  // A cloud's chunks come in order, so each neuron's best so far carries over to the next chunk, and the next wave.
  void search(Team team, const Batch& batch, int64_t slots) const {
    T* block = scratch_[team.rank].block;
    const auto [begin, end] = Rows(team, w_.neurons);
    for (const Slot* slot = slots_.data(); shared_ && begin < end && slot < slots_.data() + slots; ++slot) {
      if (slot->thread == team.rank || !slot->size) continue;
      fetch(slot->groups.groups, slot->groups.count);
      fetch(slot->groups.values, slot->size);
    }
    for (int64_t k = begin; k < end; k += kRowBlock) {
      const int count = min<int64_t>(kRowBlock, end - k);
      Found<T>& found = found_[k / kRowBlock];
      int64_t set = -1;
      for (const Slot* slot = slots_.data(); slot < slots_.data() + slots; ++slot) {
        if (!slot->size) {
          if (!slot->first) write_empty(slot->cloud, k, count);
          continue;
        }
        if (set != slot->set) transpose_rows(set = slot->set, k, count, block);
        Found<T> later;
        slot->groups.nearest(block, count, layer_.nearest, slot->first ? later : found);
        if (slot->first) keep_nearer(found, later, slot->first, count);
        if (slot->first + slot->size == batch.length(slot->cloud)) write(*slot, found, k, count);
      }
    }
  }

 private:
  // Short blocks repeat their last row.
  __attribute__((noinline)) void transpose_rows(int64_t set, int64_t k, int count, T* block) const {
    const int64_t inputs = w_.inputs;
    const T* rows = w_.row(set, k);
    for (int first = 0; first < kRowBlock; first += L) {
      for (int64_t d = 0; d < inputs; d += L) {
        Vec<T> square[L];
        if (first + L <= count && d + L <= inputs) {
          NEAW_UNROLL
          for (int i = 0; i < L; ++i) square[i] = load(rows + (first + i) * inputs + d);
        } else {
          NEAW_UNROLL
          for (int i = 0; i < L; ++i) square[i] = load_some(rows + min(first + i, count - 1) * inputs + d, inputs - d);
        }
        transpose<T>(square);
        NEAW_UNROLL
        for (int i = 0; i < L; ++i) store(block + (d + i) * kRowBlock + first, square[i]);
      }
    }
  }

  void keep_nearer(Found<T>& found, const Found<T>& later, int64_t first, int count) const {
    for (int i = 0; i < count; ++i) {
      if (!(later.gain[i] > found.gain[i])) continue;
      found.gain[i] = later.gain[i], found.value[i] = later.value[i], found.column[i] = later.column[i];
      if (layer_.nearest) found.point[i] = first + later.point[i];
    }
  }

  void write(const Slot& slot, const Found<T>& found, int64_t first, int count) const {
    const int64_t at = slot.cloud * w_.neurons + first;
    T* distances = static_cast<T*>(layer_.nearest_dist);
    for (int i = 0; layer_.nearest && i < count; ++i) layer_.nearest[at + i] = found.point[i];
    for (int i = 0; distances && i < count; ++i) {
      distances[at + i] = search_.distance(slot.set, first + i, found.value + i, found.column[i]);
    }
    if (!terms_) return;
    std::copy_n(found.value, count, terms_.value + at);
    std::copy_n(found.column, count, terms_.where + at);
    for (int i = 0; used_ && i < count; ++i) terms_.where[at + i] = used_->original(found.column[i]);
  }

  void write_empty(int64_t cloud, int64_t k, int count) const {
    const int64_t at = cloud * w_.neurons + k;
    if (layer_.nearest) std::fill_n(layer_.nearest + at, count, -1);
    if (layer_.nearest_dist) std::fill_n(static_cast<T*>(layer_.nearest_dist) + at, count, kInfinity<T>);
  }

  const Layer& layer_;
  Weights<T> w_;
  const UsedColumns<T>* used_;
  const Search<T>& search_;
  Terms<T> terms_;
  bool shared_;
  Found<T>* found_;
  std::vector<Slot> slots_;
  std::vector<Scratch> scratch_;
};

}  // namespace neaw::NEAW_ISA
