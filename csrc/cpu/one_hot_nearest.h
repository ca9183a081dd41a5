// The nearest points of a one-hot layer, for a wave of chunks.
//
// Each chunk is grouped by the thread that runs it. Then each thread takes its own neurons through all the chunks,
// so only groups pass between cores, never weights.
#pragma once

#include <vector>

#include "cpu/groups.h"
#include "cpu/terms.h"

namespace neaw::NEAW_ISA {

template <class T>
class OneHotNearest {
  static constexpr int L = kLanes<T>;

  struct alignas(64) Slot {
    Groups<T> groups;
    int64_t cloud = 0, first = 0, size = 0, set = 0;
  };
  struct alignas(64) Scratch {
    Order<T> order;
    T* block;
  };

 public:
  OneHotNearest(const Job& job, const Layer& layer, const Search<T>& search, Term<T>* terms, int64_t slots, int chunk,
                int threads, Arena& arena)
      : layer_(layer),
        w_{static_cast<const T*>(layer.weight), job.per_cloud ? job.clouds : 1, layer.neurons, layer.inputs},
        search_(search),
        terms_(terms),
        found_(arena.take<Found<T>>(layer.neurons)) {
    const int64_t room = round_up(chunk, 32);
    T* values = arena.take<T>(slots * room);
    int16_t* lowest = arena.take<int16_t>(slots * room);
    auto* groups = arena.take<typename Groups<T>::Group>(slots * room);
    for (int64_t at = 0; at < slots * room; at += room) slots_.push_back({{values + at, lowest + at, groups + at}});
    for (int thread = 0; thread < threads; ++thread) {
      scratch_.push_back({Order<T>(chunk, arena), arena.take<T>(round_up(w_.inputs, L) * kRowBlock)});
    }
  }

  void group(int thread, int64_t number, int64_t cloud, int64_t first, const Chunk<T>& chunk) {
    Slot& slot = slots_[number];
    slot.cloud = cloud, slot.first = first, slot.size = chunk.size, slot.set = chunk.set;
    if (!chunk.size) return;
    scratch_[thread].order.sort(chunk.x, chunk.index, chunk.size, w_.inputs);
    slot.groups.build(chunk.x, chunk.size, scratch_[thread].order);
  }

  // A cloud's chunks come in order, so each neuron's best so far carries over to the next chunk, and the next wave.
  void search(Team team, const Batch& batch, int64_t slots) const {
    T* block = scratch_[team.rank].block;
    const auto [begin, end] = Rows(team, w_.neurons);
    for (int64_t k = begin; k < end; k += kRowBlock) {
      const int count = min<int64_t>(kRowBlock, end - k);
      int64_t set = -1;
      for (const Slot* slot = slots_.data(); slot < slots_.data() + slots; ++slot) {
        if (!slot->size) {
          if (!slot->first) write_empty(slot->cloud, k, count);
          continue;
        }
        if (set != slot->set) transpose_rows(set = slot->set, k, count, block);
        Found<T> later[kRowBlock];
        slot->groups.nearest(block, count, slot->first ? later : found_ + k);
        for (int i = 0; slot->first && i < count; ++i) {
          later[i].point += slot->first;
          if (later[i].beats(found_[k + i])) found_[k + i] = later[i];
        }
        if (slot->first + slot->size == batch.length(slot->cloud)) write(batch, *slot, k, count);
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

  void write(const Batch& batch, const Slot& slot, int64_t first, int count) const {
    const int64_t row = slot.cloud * w_.neurons, end = first + count;
    T* distances = static_cast<T*>(layer_.nearest_dist);
    for (int64_t k = first; layer_.nearest && k < end; ++k) layer_.nearest[row + k] = found_[k].point;
    for (int64_t k = first; distances && k < end; ++k) {
      distances[row + k] = search_.distance(slot.set, k, &found_[k].value, found_[k].column);
    }
    if (!terms_) return;
    for (int64_t k = first; k < end; ++k) terms_[row + k] = {0, found_[k].value, found_[k].column};
    weigh_terms(batch, layer_, slot.cloud, first, end, terms_);
  }

  void write_empty(int64_t cloud, int64_t k, int count) const {
    const int64_t at = cloud * w_.neurons + k;
    if (layer_.nearest) std::fill_n(layer_.nearest + at, count, -1);
    if (layer_.nearest_dist) std::fill_n(static_cast<T*>(layer_.nearest_dist) + at, count, kInfinity<T>);
  }

  const Layer& layer_;
  Weights<T> w_;
  const Search<T>& search_;
  Term<T>* terms_;
  Found<T>* found_;
  std::vector<Slot> slots_;
  std::vector<Scratch> scratch_;
};

}  // namespace neaw::NEAW_ISA
