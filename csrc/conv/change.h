// A rule's change, as sum(alpha * x) - sum(alpha * gamma) * w_k.
//
// One thread owns a neuron, and adds its terms in the order of the images and patches, in double; so the bits do not
// depend on the threads.
#pragma once

#include <algorithm>

#include "conv/patches.h"

namespace neaw::NEAW_ISA {

template <class T>
class Change {
  static constexpr int L = kLanes<double>;

 public:
  Change(const ConvJob& job, const ConvTerms& terms, Arena& arena)
      : job_(job),
        terms_(terms),
        factor_(static_cast<const T*>(terms.factor)),
        images_(job, job.pixels),
        pieces_(job, L, arena),
        sums_(arena.take<Vec<double>>(job.neurons * pieces_.size())),
        decays_(arena.take<double>(job.neurons)) {}

  void add_to(Team team, double* total) const {
    const int64_t begin = team.begin(job_.neurons), end = team.end(job_.neurons);
    if (terms_.alpha == Coefficient::gate) {
      for (int64_t k = begin; k < end; ++k) {
        clear(begin);  // one row serves all the thread's neurons, and stays in the cache
        add_nearest(k, begin);
        finish(k, begin, total);
      }
      return;
    }
    for (int64_t k = begin; k < end; ++k) clear(k);
    for (int64_t image = 0; image < job_.images; ++image) add_won(image, begin, end);
    for (int64_t k = begin; k < end; ++k) finish(k, k, total);
  }

 private:
  void clear(int64_t row) const {
    std::fill_n(sums_ + row * pieces_.size(), pieces_.size(), Vec<double>{});
    decays_[row] = 0;
  }

  NEAW_INLINE double coefficient(Coefficient kind, int64_t at) const {
    return kind == Coefficient::value || kind == Coefficient::gate ? factor_[at] : kind == Coefficient::one;
  }

  static NEAW_INLINE Vec<double> widened(const T* x) {
#if defined(__AVX512F__) && NEAW_VECTOR_BYTES == 64  // GCC converts each half on its own
    if constexpr (sizeof(T) == 4) return _mm512_maskz_cvtps_pd(0xff, _mm256_loadu_ps(x));
#elif defined(__AVX2__) && NEAW_VECTOR_BYTES == 32
    if constexpr (sizeof(T) == 4) return _mm256_cvtps_pd(_mm_loadu_ps(x));
#endif
    typename VectorOf<T, L * sizeof(T)>::type part;
    std::memcpy(&part, x, sizeof part);
    return __builtin_convertvector(part, Vec<double>);
  }

  // Reads on past the end of a piece, into lanes that `finish` leaves out.
  NEAW_INLINE void add(int64_t row, int64_t image, int64_t patch, int64_t at) const {
    const double alpha = coefficient(terms_.alpha, at);
    if (alpha == 0) return;
    decays_[row] += alpha * coefficient(terms_.gamma, at);
    const T* x = images_.patch(image, patch);
    Vec<double>* sums = sums_ + row * pieces_.size();
    if (images_.end - x < pieces_.last().place + L) return add_near_end(sums, x, alpha);
    for (const Piece& piece : pieces_) *sums = fma(splat(alpha), widened(x + piece.place), *sums), ++sums;
  }

  __attribute__((noinline)) void add_near_end(Vec<double>* sums, const T* x, double alpha) const {
    for (const Piece& piece : pieces_) {
      T copy[L] = {};
      std::copy_n(x + piece.place, piece.size, copy);
      *sums = fma(splat(alpha), widened(copy), *sums), ++sums;
    }
  }

  void add_nearest(int64_t k, int64_t row) const {
    for (int64_t image = 0; image < job_.images; ++image) {
      const int64_t at = image * job_.neurons + k;
      add(row, image, clamp_index(terms_.index[at], job_.patches), at);
    }
  }

  void add_won(int64_t image, int64_t begin, int64_t end) const {
    constexpr int kRun = 256;
    const int64_t at = image * job_.patches, *winner = terms_.index + at;
    for (int64_t first = 0; first < job_.patches; first += kRun) {
      int64_t own[kRun + 1];  // listed first, since a branch on it would be a coin toss
      int found = 0;
      for (int64_t patch = first; patch < min(first + kRun, job_.patches); ++patch) {
        own[found] = patch;
        found += uint64_t(winner[patch] - begin) < uint64_t(end - begin);
      }
      for (int i = 0; i < found; ++i) add(winner[own[i]], image, own[i], at + own[i]);
    }
  }

  void finish(int64_t k, int64_t row, double* total) const {
    const double decay = decays_[row];
    const double* sums = reinterpret_cast<const double*>(sums_ + row * pieces_.size());
    for (const Piece& piece : pieces_) {
      const T* w = static_cast<const T*>(job_.weight) + k * job_.inputs() + piece.input;
      double* to = total + k * job_.inputs() + piece.input;
      if (piece.size == L) {
        store(to, load(to) + (load(sums) - decay * widened(w)));
      } else {
        for (int i = 0; i < piece.size; ++i) to[i] += sums[i] - decay * w[i];
      }
      sums += L;
    }
  }

  const ConvJob& job_;
  const ConvTerms& terms_;
  const T* factor_;
  const Images<T> images_;
  const Pieces pieces_;
  Vec<double>* sums_;  // [neurons, pieces]
  double* decays_;
};

}  // namespace neaw::NEAW_ISA
