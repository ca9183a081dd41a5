// The forward pass. A task takes one chunk of a cloud through every layer, while its points are in the cache.
// After each wave of tasks, the threads turn from points to neurons, for the one-hot layers' nearest points.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "cpu/batch.h"
#include "cpu/narrow.h"
#include "cpu/one_hot.h"
#include "cpu/one_hot_nearest.h"
#include "cpu/screening.h"
#include "cpu/terms.h"
#include "cpu/wide.h"

namespace neaw::NEAW_ISA {

// Bounds on the magnitudes around one layer.
struct Extent {
  double x = 0, weight = 0, value = 0;
};

template <class T>
class Forward {
  static constexpr int64_t kWavePoints = 1 << 17, kPartEntries = 1 << 17;

  struct Scratch {
    int64_t* winner[2];  // layers that keep no outputs take turns with these
    T* value[2];
    int32_t *counts, *nearest;
    double* score;
    T* features;
    Extent* extents;
  };
  // What the chunks of the clouds have given one layer so far.
  struct Merged {
    int64_t* chunks;
    double* score;
  };

 public:
  // `terms` has each layer's room for a gated rule's terms.
  Forward(const Job& job, const std::vector<Terms<T>>& terms, int64_t clouds, int threads, Arena& arena)
      : job_(job),
        terms_(terms),
        chunk_(chunk_size(job, clouds, threads)),
        chunks_(max<int64_t>(1, ceil_div(job.points, chunk_))),
        wave_(clouds * chunks_) {
    int64_t widest = 0;
    for (const Layer& layer : job.layers) {
      const size_t l = searches_.size();
      Weights<T> w{static_cast<const T*>(layer.weight), job.per_cloud ? job.clouds : 1, layer.neurons, layer.inputs};
      const UsedColumns<T>* used = l == 0 && UsedColumns<T>::pays(job) ? &used_.emplace(job, w, arena) : nullptr;
      if (used) w = used->copy();
      searches_.push_back(make_search(layer, w, used, clouds, threads, arena));
      by_neuron_.emplace_back();
      if (one_hot(l) && (layer.nearest || terms[l])) {
        wave_ = min(wave_, max<int64_t>(kWavePoints / chunk_, 8 * threads));
        by_neuron_[l].emplace(layer, w, used, *searches_[l], terms[l], wave_, chunk_, threads, arena);
      }
      const bool scored = chunks_ > 1 && layer.nearest && !one_hot(l);
      merged_.push_back({arena.take<int64_t>(clouds), scored ? arena.take<double>(clouds * layer.neurons) : nullptr});
      widest = max(widest, layer.neurons);
    }
    for (int thread = 0; thread < threads; ++thread) {
      scratch_.push_back({{arena.take<int64_t>(chunk_), arena.take<int64_t>(chunk_)},
                          {arena.take<T>(chunk_), arena.take<T>(chunk_)},
                          arena.take<int32_t>(widest),
                          arena.take<int32_t>(widest),
                          arena.take<double>(widest),
                          arena.take<T>(widest),
                          arena.take<Extent>(job.layers.size())});
    }
  }

  // Every thread of the team calls this. When it returns, all that this thread's neurons learn from stands.
  void run(Team team, const Batch& batch) {
    prepare(team, batch);
    team.barrier();
    for (size_t l = 0; team.size > 1 && !job_.per_cloud && l < searches_.size(); ++l) searches_[l]->fetch_prepared();
    for (int64_t first = 0, tasks = batch.size * chunks_; first < tasks; first += wave_) {
      const int64_t size = min(wave_, tasks - first);
      if (first) team.barrier();
      for (int64_t slot = team.rank; slot < size; slot = next_slot_++) {
        run_chunk(team.rank, batch, slot, (first + slot) / chunks_, (first + slot) % chunks_ * chunk_);
      }
      team.barrier();
      if (team.rank == 0) next_slot_ = team.size;
      for (auto& nearest : by_neuron_) {
        if (nearest) nearest->search(team, batch, size);
      }
    }
  }

  // Valid after a checked run. An index out of range shows as an infinite x.
  Extent extent(Team team, size_t layer) const {
    Extent all;
    for (int thread = 0; thread < team.size; ++thread) {
      const Extent& seen = scratch_[thread].extents[layer];
      all = {wider(all.x, seen.x), wider(all.weight, seen.weight), wider(all.value, seen.value)};
    }
    return all;
  }

 private:
  bool one_hot(size_t layer) const { return job_.one_hot || layer > 0; }

  // How a one-hot layer's near-ties fall depends on the chunk, so there its size must not depend on the threads.
  static int chunk_size(const Job& job, int64_t clouds, int threads) {
    int64_t size = kChunk;
    if (!job.one_hot && job.layers.size() == 1 && threads > 1) {
      // Boxes skip the more, the larger the chunk.
      const bool boxed = job.layers[0].inputs <= 4 && boxes_pay<T>(job.points / threads, job.layers[0].neurons);
      const int64_t wanted = ceil_div((boxed ? 1 : 4) * threads, max<int64_t>(clouds, 1));
      size = min(size, round_up(ceil_div(job.points, wanted), 64));
    }
    return max<int64_t>(1, min(size, job.points));
  }

  std::unique_ptr<Search<T>> make_search(const Layer& layer, Weights<T> w, const UsedColumns<T>* used, int64_t clouds,
                                         int threads, Arena& arena) const {
    if (one_hot(searches_.size())) {
      const bool signed_values = searches_.empty(), distances = layer.winner_dist || layer.nearest_dist;
      const int64_t points = (job_.per_cloud ? 1 : clouds) * job_.points;
      return std::make_unique<OneHotSearch<T>>(w, used, points, signed_values, distances, threads, arena);
    }
    switch (layer.inputs) {
      case 1: return std::make_unique<NarrowSearch<T, 1>>(w, chunk_, threads, arena);
      case 2: return std::make_unique<NarrowSearch<T, 2>>(w, chunk_, threads, arena);
      case 3: return std::make_unique<NarrowSearch<T, 3>>(w, chunk_, threads, arena);
      case 4: return std::make_unique<NarrowSearch<T, 4>>(w, chunk_, threads, arena);
      default: return std::make_unique<WideSearch<T>>(w, chunk_, threads, arena);
    }
  }

  void prepare(Team team, const Batch& batch) {
    if (team.rank == 0) next_slot_ = team.size;
    for (size_t l = 0; l < searches_.size(); ++l) {
      Extent& extent = scratch_[team.rank].extents[l] = {};
      if (!job_.per_cloud) extent.weight = searches_[l]->prepare(team, team.rank, 0);
      for (int64_t cloud = team.begin(batch.size); cloud < team.end(batch.size); ++cloud) {
        if (chunks_ > 1) merged_[l].chunks[cloud] = 0;
        if (!job_.per_cloud) continue;
        extent.weight = wider(extent.weight, searches_[l]->prepare(Team{0, 1}, team.rank, cloud));
        searches_[l]->join(Team{0, 1}, team.rank, cloud);
      }
    }
    if (job_.per_cloud || !one_hot(searches_.size() - 1)) return;
    team.barrier();
    for (const auto& search : searches_) search->join(team, team.rank, 0);
  }

  void run_chunk(int thread, const Batch& batch, int64_t slot, int64_t cloud, int64_t first) {
    const Scratch& scratch = scratch_[thread];
    const int room = min<int64_t>(chunk_, job_.points - first);
    const int size = clamp_index(batch.length(cloud) - first, room + 1);
    Cloud<T> input = input_of<T>(batch, 0, cloud).from(first, job_.layers[0].inputs);
    double& reach = scratch.extents[0].x;
    if (job_.check && job_.one_hot) reach = wider(reach, magnitude_of_points(input, size, job_.layers[0].inputs));
    const int64_t at = cloud * job_.points + first;
    if (used_) input.index = used_->index() + at;
    for (size_t l = 0; l < searches_.size(); ++l) {
      const Layer& layer = job_.layers[l];
      const Chunk<T> chunk{size,
                           job_.per_cloud ? cloud : 0,
                           input.x,
                           input.index,
                           layer.winner ? layer.winner + at : scratch.winner[l % 2],
                           layer.value ? static_cast<T*>(layer.value) + at : scratch.value[l % 2],
                           layer.winner_dist ? static_cast<T*>(layer.winner_dist) + at : nullptr,
                           layer.nearest && !one_hot(l) ? scratch.nearest : nullptr,
                           scratch.score};
      if (by_neuron_[l]) by_neuron_[l]->claim_slot(slot, size);
      if (size) reach = wider(reach, searches_[l]->sweep(thread, chunk));
      if (by_neuron_[l]) by_neuron_[l]->group(thread, slot, cloud, first, chunk);
      for (int i = size; i < room; ++i) chunk.winner[i] = -1, chunk.value[i] = 0;
      for (int i = size; chunk.winner_dist && i < room; ++i) chunk.winner_dist[i] = 0;
      if (job_.check) scratch.extents[l].value = wider(scratch.extents[l].value, magnitude(chunk.value, size));
      if (size || first == 0) merge(scratch, batch, l, cloud, first, chunk);
      input = {chunk.value, chunk.winner};
    }
  }

  // Adds a chunk to its cloud's outputs. Sums of integers, maxima and minima with a tie-break ignore the order.
  void merge(const Scratch& scratch, const Batch& batch, size_t l, int64_t cloud, int64_t first,
             const Chunk<T>& chunk) {
    const Layer& layer = job_.layers[l];
    const int64_t neurons = layer.neurons, row = cloud * neurons;
    T* features = job_.features && l + 1 == searches_.size() ? static_cast<T*>(job_.features) + row : nullptr;
    if (layer.counts) count_wins(chunk.winner, chunk.size, neurons, scratch.counts);
    if (features) {
      std::fill_n(scratch.features, neurons, 0);
      for (int i = 0; i < chunk.size; ++i) {
        T& feature = scratch.features[chunk.winner[i]];
        feature = max(chunk.value[i], feature);
      }
    }
    std::unique_lock lock(locks_[cloud % locks_.size()], std::defer_lock);
    if (chunks_ > 1) lock.lock();
    const int64_t earlier = chunks_ > 1 ? merged_[l].chunks[cloud]++ : 0;
    if (layer.counts) combine(layer.counts + row, scratch.counts, neurons, earlier, std::plus<int64_t>());
    if (features) combine(features, scratch.features, neurons, earlier, [](T a, T b) { return max(a, b); });
    if (chunk.nearest) merge_nearest(cloud, first, chunk, earlier);
    if ((earlier + 1) * chunk_ < batch.length(cloud)) return;
    if (chunk.nearest && layer.nearest_dist) measure_nearest(batch, cloud);
    if (!terms_[l] || !chunk.size) return;
    weigh_terms(batch, layer, cloud, terms_[l]);
    if (chunk.nearest) locate_terms(batch, l, cloud, terms_[l]);
  }

  static void count_wins(const int64_t* winner, int size, int64_t neurons, int32_t* __restrict counts) {
    if (neurons > kLanes<int64_t>) {
      std::fill_n(counts, neurons, 0);
      for (int i = 0; i < size; ++i) ++counts[winner[i]];
      return;
    }
    for (int k = 0; k < neurons; ++k) {  // so few counters would each wait for their own last increment
      int32_t wins = 0;
      for (int i = 0; i < size; ++i) wins += int32_t(winner[i]) == k;
      counts[k] = wins;
    }
  }

  // Of the dense first layer, like `measure_nearest`; one-hot layers find their own.
  void merge_nearest(int64_t cloud, int64_t first, const Chunk<T>& chunk, bool earlier) const {
    const int64_t neurons = job_.layers[0].neurons;
    int64_t* nearest = job_.layers[0].nearest + cloud * neurons;
    double* score = merged_[0].score ? merged_[0].score + cloud * neurons : nullptr;
    if (!chunk.size) {
      std::fill_n(nearest, neurons, -1);
    } else if (!earlier) {
      for (int64_t k = 0; k < neurons; ++k) nearest[k] = first + chunk.nearest[k];
      if (score) std::copy_n(chunk.score, neurons, score);
    } else {
      for (int64_t k = 0; k < neurons; ++k) {
        const int64_t point = first + chunk.nearest[k];
        const bool better = (chunk.score[k] < score[k]) | ((chunk.score[k] == score[k]) & (point < nearest[k]));
        nearest[k] = better ? point : nearest[k];
        score[k] = min(chunk.score[k], score[k]);
      }
    }
  }

  template <class To, class From, class Combine>
  static NEAW_INLINE void combine(To* total, const From* part, int64_t n, bool started, Combine add) {
    for (int64_t k = 0; k < n; ++k) total[k] = add(started ? total[k] : To(0), part[k]);
  }

  void measure_nearest(const Batch& batch, int64_t cloud) const {
    const Layer& layer = job_.layers[0];
    T* distances = static_cast<T*>(layer.nearest_dist) + cloud * layer.neurons;
    if (!batch.length(cloud)) return void(std::fill_n(distances, layer.neurons, kInfinity<T>));
    const T* x = input_of<T>(batch, 0, cloud).x;
    const int parts = std::clamp<int64_t>(layer.neurons * layer.inputs / kPartEntries, 1, scratch_.size());
    share_out(0, parts, [&](int, int part) {
      for (int64_t k = layer.neurons * part / parts; k < layer.neurons * (part + 1) / parts; ++k) {
        const T* point = x + layer.nearest[cloud * layer.neurons + k] * layer.inputs;
        distances[k] = searches_[0]->distance(job_.per_cloud ? cloud : 0, k, point, 0);
      }
    });
  }

  const Job& job_;
  const std::vector<Terms<T>>& terms_;
  const int chunk_;
  const int64_t chunks_;  // a cloud
  int64_t wave_;
  std::optional<UsedColumns<T>> used_;
  std::vector<std::unique_ptr<Search<T>>> searches_;
  std::vector<std::optional<OneHotNearest<T>>> by_neuron_;
  std::vector<Merged> merged_;
  std::vector<Scratch> scratch_;
  std::array<std::mutex, 16> locks_;
  alignas(64) std::atomic<int64_t> next_slot_{0};
};

}  // namespace neaw::NEAW_ISA
