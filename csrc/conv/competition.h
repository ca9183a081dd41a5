// The outputs of `wta`: a register-tiled convolution whose tiles feed both minima and are never stored.
//
// Where most entries are 0, it multiplies only the others. It adds them in the same order, so the bits are the same.
#pragma once

#include <vector>

#include "conv/non_zeros.h"
#include "conv/panels.h"
#include "conv/patches.h"

namespace neaw::NEAW_ISA {

template <class T>
class Competition {
  static constexpr int L = kLanes<T>;
  static constexpr int kTile = NEAW_VECTOR_BYTES == 16 ? 4 : 6;  // patches: with a panel, they fill the registers
  static constexpr int kTileWidth = NEAW_VECTOR_BYTES == 64 ? 4 : 2, kListWidth = 12;  // a panel's vectors, at most
  static constexpr int kTask = 192;  // patches that meet a panel while it is in the cache

  using Winner = Extreme<T, T, true>;
  struct Patch {
    const T* x;
    Least<T>* nearest;  // [vectors], of its part of its image
    int64_t image;
    Int<T> number;
    T half_norm;
  };
  struct Scratch {
    Patch* patches;
    Winner* winners;
    List<T>* lists;
    Entry<T>* entries;  // of the lists
  };

 public:
  Competition(const ConvJob& job, const ConvOutputs& out, int threads, Arena& arena)
      : job_(job),
        out_(out),
        inputs_(job.inputs()),
        parts_(ceil_div(job.patches, kTask)),
        task_parts_(max<int64_t>(1, kTask / job.patches)),
        given_(job, job.pixels),
        sums_(job, arena),
        panels_(job, arena),
        non_zeros_(job, arena),
        centred_(arena.take<T>(given_.end - given_.begin)),
        entries_(job, 1, arena),
        nearest_(out.nearest ? arena.take<Least<T>>(job.images * parts_ * panels_.vectors()) : nullptr) {
    for (int thread = 0; thread < threads; ++thread) {
      scratch_.push_back({arena.take<Patch>(kTask), arena.take<Winner>(kTask), arena.take<List<T>>(kTask),
                          arena.take<Entry<T>>(kTask * inputs_ + NonZeros<T>::kSlack)});
    }
  }

  // Every thread of the team calls this.
  void run(Team team) {
    panels_.find_centre(team);
    const bool moved = panels_.moved();
    const Images<T> images(job_, moved ? centred_ : given_.begin);
    const int64_t size = job_.area * job_.channels, begin = team.begin(job_.images), end = team.end(job_.images);
    if (moved) centre(begin * job_.area, end * job_.area);
    filled_ += std::count_if(images.begin + begin * size, images.begin + end * size, [](T x) { return x != 0; });
    team.barrier();
    const bool sparse = skipping_pays();
    panels_.lay_out(team, panel_width(sparse));
    for (int64_t image = begin; sparse && image < end; ++image) non_zeros_.find(image, images.begin + image * size);
    team.barrier();
    for (int64_t part; (part = next_part_.fetch_add(task_parts_)) < job_.images * parts_;) {
      run_task(scratch_[team.rank], images, part, sparse);
    }
    if (!out_.nearest) return;
    team.barrier();
    for (int64_t image = begin; image < end; ++image) count_wins(image);
    const int64_t vectors = panels_.vectors(), all = job_.images * vectors;
    for (int64_t at = team.begin(all); at < team.end(all); ++at) write_nearest(at % job_.images, at / job_.images);
  }

 private:
  void centre(int64_t begin, int64_t end) const {
    const int64_t channels = job_.channels;
    const T *x = given_.begin, *centre = panels_.centre();
    for (int64_t at = begin * channels; at < end * channels; at += channels) {
      for (int64_t channel = 0; channel < channels; ++channel)
        centred_[at + channel] = x[at + channel] - centre[channel];
    }
  }

  // Both sides are about a patch's cycles. A listed entry loads its own weights, where a tile shares them.
  bool skipping_pays() const {
    const double size = double(job_.area) * job_.channels, products = double(inputs_) * panels_.vectors();
    const double entry = 1.2 * max<int64_t>(panels_.vectors(), 4);  // a sum waits four cycles for the one before
    const double listed = entry * inputs_ * filled_ / (size * job_.images), listing = 8.0 * job_.runs + 20;
    return size < 1 << 30 && listed + listing + 0.3 * size / job_.patches < 0.5 * products;
  }

  // A list's panels are of one width, since a narrow one would wait on its sums.
  int64_t panel_width(bool sparse) const {
    return sparse ? ceil_div(panels_.vectors(), ceil_div(panels_.vectors(), kListWidth)) : kTileWidth;
  }

  // An image has `parts_` parts of at most kTask patches. A task is one part, or several small images.
  void run_task(const Scratch& scratch, const Images<T>& images, int64_t first, bool sparse) const {
    int count = 0;
    for (int64_t part = first; part < min(first + task_parts_, job_.images * parts_); ++part) {
      Least<T>* nearest = nearest_ ? nearest_ + part * panels_.vectors() : nullptr;
      if (nearest) std::fill_n(nearest, panels_.vectors(), Least<T>::none());
      const int64_t image = part / parts_, end = job_.patches * (part % parts_ + 1) / parts_;
      for (int64_t number = job_.patches * (part % parts_) / parts_; number < end; ++number) {
        const T* x = images.patch(image, number);
        scratch.patches[count++] = {x, nearest, image, Int<T>(number), nearest ? sums_.half_norm(images, x) : 0};
      }
    }
    if (sparse) non_zeros_.list(scratch.patches, count, scratch.lists, scratch.entries);
    // A patch that is offered twice changes no minimum.
    std::fill(scratch.patches + count, scratch.patches + round_up(count, kTile), scratch.patches[count - 1]);
    const int64_t vectors = panels_.vectors(), widest = panel_width(sparse);
    for (int64_t vector = 0; vector < vectors; vector += widest) {
      const int width = min(widest, vectors - vector);
      sparse ? meet_lists(scratch, count, vector, width) : meet_tiles(scratch, count, vector, width);
    }
    for (int i = 0; i < count; ++i) write_patch(scratch.patches[i], scratch.winners[i]);
  }

  template <int Count, class Visit>
  static NEAW_INLINE void unrolled(Visit visit) {
    NEAW_UNROLL
    for (int i = 0; i < Count; ++i) visit(i);
  }

  // The task's patches meet the panel that begins with the vector `first`. A tile shares each weight that it loads.
  template <int Width = kTileWidth>
  __attribute__((noinline)) void meet_tiles(const Scratch& scratch, int count, int64_t first, int width) const {
    if constexpr (Width > 1) {
      if (width < Width) return meet_tiles<Width - 1>(scratch, count, first, width);
    }
    const Vec<T>*panel = panels_.entries(first), *half_norms = panels_.half_norms(first);
    for (int tile = 0; tile < count; tile += kTile) {
      const Patch* patches = scratch.patches + tile;
      Vec<T> scores[kTile][Width];
      unrolled<kTile>([&](int t) { unrolled<Width>([&](int v) { scores[t][v] = half_norms[v]; }); });
      const Vec<T>* w = panel;
      for (const Piece& entry : entries_) {
        unrolled<kTile>([&](int t) { add(scores[t], patches[t].x[entry.place], w); });
        w += Width;
      }
      NEAW_UNROLL
      for (int t = 0; t < kTile; ++t) offer_neurons(scratch.winners[tile + t], scores[t], first);
      if (!nearest_) continue;
      NEAW_UNROLL
      for (int t = 0; t < kTile; ++t) offer_patch(patches[t], scores[t], first);
    }
  }

  // The same from the lists. Patches share no entry then, so each goes alone, and a wide panel shares its entries.
  template <int Width = kListWidth>
  __attribute__((noinline)) void meet_lists(const Scratch& scratch, int count, int64_t first, int width) const {
    if constexpr (Width > 1) {
      if (width < Width) return meet_lists<Width - 1>(scratch, count, first, width);
    }
    const Vec<T>*panel = panels_.entries(first), *half_norms = panels_.half_norms(first);
    for (int i = 0; i < count; ++i) {
      const List<T> list = scratch.lists[i];
      Vec<T> scores[Width];
      unrolled<Width>([&](int v) { scores[v] = half_norms[v]; });
      int64_t place = list.begin->place;
      for (const Entry<T>* entry = list.begin; entry < list.end; ++entry) {
        const Vec<T>* w = panel + (place - list.origin) * Width;
        place = entry[1].place;
        asm("" : "+r"(place), "+r"(w));  // keeps that read a turn ahead, and the address in one register: 15% faster
        add(scores, entry->value, w);
      }
      offer_neurons(scratch.winners[i], scores, first);
      if (nearest_) offer_patch(scratch.patches[i], scores, first);
    }
  }

  template <int Width>
  static NEAW_INLINE void add(Vec<T> (&scores)[Width], T x, const Vec<T>* w) {
    NEAW_UNROLL
    for (int v = 0; v < Width; ++v) scores[v] = fma(splat(x), w[v], scores[v]);
  }

  template <int Width>
  static NEAW_INLINE void offer_neurons(Winner& so_far, const Vec<T> (&scores)[Width], int64_t first) {
    Winner winner = first ? so_far : Winner::none();
    NEAW_UNROLL
    for (int v = 0; v < Width; ++v) winner.offer(scores[v], lane_numbers<T>() + Int<T>((first + v) * L));
    so_far = winner;
  }

  template <int Width>
  static NEAW_INLINE void offer_patch(Patch patch, const Vec<T> (&scores)[Width], int64_t first) {
    NEAW_UNROLL
    for (int v = 0; v < Width; ++v) {
      patch.nearest[first + v].offer(as_key<T>(scores[v] + patch.half_norm), splat(patch.number));
    }
  }

  NEAW_INLINE void write_patch(const Patch& patch, const Winner& lanes) const {
    const int64_t at = patch.image * job_.patches + patch.number;
    const int64_t winner = out_.winner[at] = clamp_index(lanes.overall().where[0], job_.neurons);
    if (!out_.value) return;
    const auto [product, square] = sums_.compare(given_, given_.patch(patch.image, patch.number), winner);
    static_cast<T*>(out_.value)[at] = max(splat(product), Vec<T>{})[0];
    if (out_.winner_dist) static_cast<T*>(out_.winner_dist)[at] = std::sqrt(square);
  }

  void count_wins(int64_t image) const {
    const int64_t patches = job_.patches, *winner = out_.winner + image * patches;
    int64_t* counts = out_.counts + image * job_.neurons;
    std::fill_n(counts, job_.neurons, 0);
    for (int64_t patch = 0; patch < patches; ++patch) ++counts[winner[patch]];
  }

  void write_nearest(int64_t image, int64_t vector) const {
    Least<T> least = Least<T>::none();
    for (int64_t part = image * parts_; part < (image + 1) * parts_; ++part) {
      const Least<T>& found = nearest_[part * panels_.vectors() + vector];
      least.offer(found.key, found.where);
    }
    for (int64_t k = vector * L; k < min((vector + 1) * L, job_.neurons); ++k) {
      const int64_t at = image * job_.neurons + k, patch = out_.nearest[at] = least.where[k % L];
      if (!out_.nearest_dist) continue;
      static_cast<T*>(out_.nearest_dist)[at] = std::sqrt(sums_.compare(given_, given_.patch(image, patch), k).square);
    }
  }

  const ConvJob& job_;
  const ConvOutputs& out_;
  const int64_t inputs_, parts_, task_parts_;
  const Images<T> given_;
  const PatchSums<T> sums_;
  const Panels<T> panels_;
  const NonZeros<T> non_zeros_;
  T* centred_;
  const Pieces entries_;
  Least<T>* nearest_;
  std::vector<Scratch> scratch_;
  std::atomic<int64_t> filled_{0};
  alignas(64) std::atomic<int64_t> next_part_{0};
};

}  // namespace neaw::NEAW_ISA
