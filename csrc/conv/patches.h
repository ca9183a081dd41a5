// A job's patches where they lie.
#pragma once

#include "conv/kernels.h"
#include "cpu/search.h"

namespace neaw::NEAW_ISA {

// Up to a vector's worth of neighbouring entries of a patch.
struct Piece {
  int64_t place;  // from the patch's first entry in the image
  int64_t input;  // its place in a neuron
  int32_t size;
};

// A patch's runs, cut into pieces of at most `lanes` entries.
class Pieces {
 public:
  Pieces(const ConvJob& job, int lanes, Arena& arena) {
    const int64_t entries = job.run * job.channels;
    begin_ = end_ = arena.take<Piece>(job.runs * ceil_div(entries, lanes));
    for (int64_t run = 0; run < job.runs; ++run) {
      for (int64_t i = 0; i < entries; i += lanes) {
        *end_++ = {job.offsets[run] * job.channels + i, run * entries + i, int32_t(min<int64_t>(lanes, entries - i))};
      }
    }
  }

  const Piece* begin() const { return begin_; }
  const Piece* end() const { return end_; }
  const Piece& last() const { return end_[-1]; }
  int64_t size() const { return end_ - begin_; }

 private:
  Piece *begin_, *end_;
};

// The job's images, or a centred copy of them.
template <class T>
struct Images {
  const ConvJob& job;
  const T *begin, *end;

  Images(const ConvJob& job, const void* pixels)
      : job(job), begin(static_cast<const T*>(pixels)), end(begin + job.images * job.area * job.channels) {}

  const T* patch(int64_t image, int64_t number) const {
    return begin + (image * job.area + job.starts[number]) * job.channels;
  }
};

// Sums over a patch. Pieces are often shorter than a vector, so they read on and clear the other lanes; only near the
// end of an array do they take more care.
template <class T>
class PatchSums {
 public:
  struct Pair {
    T product, square;
  };

  PatchSums(const ConvJob& job, Arena& arena) : job_(job), pieces_(job, kLanes<T>, arena) {}

  NEAW_INLINE T half_norm(const Images<T>& images, const T* x) const {
    return T(0.5) * (images.end - x < pieces_.last().place + kLanes<T> ? norm<true>(x) : norm<false>(x));
  }

  // x.w and |x - w|^2.
  NEAW_INLINE Pair compare(const Images<T>& images, const T* x, int64_t neuron) const {
    const int64_t inputs = job_.inputs();
    const T* w = static_cast<const T*>(job_.weight) + neuron * inputs;
    const bool near_end = images.end - x < pieces_.last().place + kLanes<T> ||
                          (job_.neurons - neuron) * inputs < pieces_.last().input + kLanes<T>;
    return near_end ? pair<true>(x, w) : pair<false>(x, w);
  }

 private:
  template <bool near_end>
  static NEAW_INLINE Vec<T> read(const T* from, int32_t size) {
    if constexpr (near_end) return load_some(from, size);
    const Vec<T> whole = load(from);
    return lane_numbers<T>() < size ? whole : Vec<T>{};
  }

  template <bool near_end>
  T norm(const T* x) const {
    Vec<T> total{};
    for (const Piece& piece : pieces_) {
      const Vec<T> part = read<near_end>(x + piece.place, piece.size);
      total = fma(part, part, total);
    }
    return sum(total);
  }

  template <bool near_end>
  Pair pair(const T* x, const T* w) const {
    Vec<T> product{}, square{};
    for (const Piece& piece : pieces_) {
      const Vec<T> a = read<near_end>(x + piece.place, piece.size), b = read<near_end>(w + piece.input, piece.size);
      product = fma(a, b, product);
      square = fma(a - b, a - b, square);
    }
    return {sum(product), sum(square)};
  }

  const ConvJob& job_;
  const Pieces pieces_;
};

}  // namespace neaw::NEAW_ISA
