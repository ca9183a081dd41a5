#include "losses/stages.h"

#include <cmath>
#include <vector>

#include "common/parallel.h"
#include "common/simd.h"

namespace neaw::NEAW_ISA {
namespace {

// Runs body(task) for each task, on one thread where waking more would cost more than the work.
template <class Body>
void for_each(const Matrices& m, int64_t tasks, Body&& body) {
  parallel_for(m.positions * m.rows * m.columns < 16384 ? 1 : m.threads, tasks, body);
}

// Runs body(column, count) over a row: on whole vectors, where count is a constant, and then on the rest.
template <class T, class Body>
NEAW_INLINE void along(int64_t columns, Body&& body) {
  int64_t j = 0;
  for (; j + kLanes<T> <= columns; j += kLanes<T>) body(j, std::integral_constant<int, kLanes<T>>{});
  if (j < columns) body(j, int(columns - j));
}

// `v`, with `rest` from lane `count` on.
template <class T, class Count>
NEAW_INLINE Vec<T> only(Count count, Vec<T> v, T rest = 0) {
  return count == kLanes<T> ? v : lane_numbers<T>() < Int<T>(count) ? v : splat(rest);
}

// Group ids in lanes as wide as T, padded to whole vectors.
template <class T>
std::vector<Int<T>> lane_ids(const int64_t* ids, int64_t n) {
  std::vector<Int<T>> lanes(round_up(n, kLanes<T>), -1);
  for (int64_t i = 0; i < n; ++i) lanes[i] = Int<T>(ids[i]);
  return lanes;
}

// exp(x) for x <= 0. In float32: x = n log 2 + r, and exp(r) by its series to 1.2e-7; 0 below -60, far from denormals.
template <class T>
NEAW_INLINE Vec<T> exp_negative(Vec<T> x) {
  if constexpr (sizeof(T) == 8) {
    for (int lane = 0; lane < kLanes<T>; ++lane) x[lane] = std::exp(x[lane]);
    return x;
  } else {
    constexpr T kRound = 12582912;  // 1.5 * 2^23: adding it leaves a rounded integer in the low bits
    const Vec<T> shifted = fma(x, splat(1.44269504f), splat(kRound)), n = shifted - kRound;
    const Vec<T> r = fma(n, splat(2.12194440e-4f), fma(n, splat(-0.693359375f), x));
    Vec<T> series = splat(1.f / 720);
    NEAW_UNROLL
    for (const T term : {1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f}) series = fma(series, r, splat(term));
    using Bits = Vec<uint32_t>;
    const Vec<T> result = bit_cast<Vec<T>>(bit_cast<Bits>(series) + (bit_cast<Bits>(shifted) << 23));
    return x > -60.f ? result : Vec<T>{};
  }
}

template <class T>
void hinge(Matrices m, const int64_t* ids, double pull, double push_other, double push_same, void* parts) {
  const auto group = lane_ids<T>(ids, m.rows);
  for_each(m, m.positions * m.rows, [=, lanes = group.data()](int64_t task) {
    const int64_t i = task % m.rows;
    T* row = static_cast<T*>(m.data) + task * m.columns;
    const Vec<T> zero{}, to_pull = splat(T(pull)), other = splat(T(push_other)), within = splat(T(push_same));
    const Int<T> own = lanes[i];
    Vec<T> loss{};
    along<T>(m.columns, [&](int64_t j, auto count) {
      const Vec<T> u = load_some(row + j, count), under = T(1) - u, over = T(1) + u;
      const auto same = load(lanes + j) == own, pair = lane_numbers<T>() != Int<T>(i - j);
      const Vec<T> down = (same & pair & (under > 0)) ? to_pull : zero;
      const Vec<T> up = only<T>(count, (pair & (over > 0)) ? (same ? within : other) : zero);
      loss += fma(down, under, up * over);
      store_some(row + j, up - down, count);
    });
    static_cast<T*>(parts)[task] = sum(loss);
  });
}

template <class T>
void softmax(Matrices m, const void* anchors, const int64_t* ids, double pull, void* parts) {
  const auto group = lane_ids<T>(ids, m.rows);
  for_each(m, m.positions * m.rows, [=, lanes = group.data()](int64_t task) {
    const int64_t i = task % m.rows;
    T* row = static_cast<T*>(m.data) + task * m.columns;
    const Int<T> own = lanes[i];
    const T anchor = static_cast<const T*>(anchors)[i];
    const Vec<T> zero{};
    row[i] = -kInfinity<T>;
    Vec<T> peaks = splat(-kInfinity<T>), paired{}, odds{};
    along<T>(m.columns, [&](int64_t j, auto count) {
      const Vec<T> s = only<T>(count, load_some(row + j, count), -kInfinity<T>);
      peaks = max(s, peaks);
      paired += ((load(lanes + j) == own) & (s > -kInfinity<T>)) ? s : zero;
    });
    const T peak = largest(peaks);
    along<T>(m.columns, [&](int64_t j, auto count) {
      const Vec<T> e = only<T>(count, exp_negative<T>(load_some(row + j, count) - peak));
      odds += e;
      store_some(row + j, e, count);
    });
    const T total = sum(odds), weight = anchor / total;
    along<T>(m.columns, [&](int64_t j, auto count) {
      const Vec<T> target = load(lanes + j) == own ? splat(T(-pull)) : zero;
      store_some(row + j, fma(load_some(row + j, count), splat(weight), target), count);
    });
    row[i] = 0;
    static_cast<T*>(parts)[task] = anchor * (peak + std::log(total)) - T(pull) * sum(paired);
  });
}

// Over a group's ordered pairs, sum |z_i - z_j|^2 = 2 n sum |z_i - group mean|^2.
template <class T>
void center(Matrices m, const void* mean, const int64_t* members, const int64_t* ends, int64_t groups, double pull,
            void* centered, void* grad, void* parts) {
  for_each(m, m.positions * groups, [=](int64_t task) {
    const int64_t t = task / groups, g = task % groups, first = g ? ends[g - 1] : 0, size = ends[g] - first;
    const auto row = [&](void* base, int64_t k) {
      return static_cast<T*>(base) + (t * m.rows + members[first + k]) * m.columns;
    };
    const T* middle = static_cast<const T*>(mean) + t * m.columns;
    // The last member's gradient is written last, so until then its row can hold the group's sum.
    T* total = row(grad, size - 1);
    for (int64_t k = 0; k < size; ++k) {
      const T* z = row(m.data, k);
      T* out = row(centered, k);
      along<T>(m.columns, [=](int64_t j, auto count) {
        const Vec<T> a = load_some(z + j, count) - load_some(middle + j, count);
        store_some(out + j, a, count);
        store_some(total + j, k ? load_some(total + j, count) + a : a, count);
      });
    }
    const T slope = T(4 * pull * size), average = T(1) / size;
    double squares = 0;
    for (int64_t k = 0; k < size; ++k) {
      const T* a = row(centered, k);
      T* out = row(grad, k);
      Vec<T> square{};
      along<T>(m.columns, [&](int64_t j, auto count) {
        const Vec<T> gap = load_some(a + j, count) - load_some(total + j, count) * average;
        square += gap * gap;
        store_some(out + j, gap * slope, count);
      });
      squares += sum(square);
    }
    static_cast<T*>(parts)[task] = T(squares * slope / 2);
  });
}

template <class T>
void decorrelate(Matrices m, double scale, double spread, double decorrelation, double eps, void* parts) {
  for_each(m, m.positions * m.rows, [=](int64_t task) {
    const int64_t f = task % m.rows;
    T* row = static_cast<T*>(m.data) + task * m.columns;
    const double variance = row[f] * scale + eps;
    const T to_covariance = T(scale), slope = T(4 * decorrelation * scale);
    row[f] = 0;
    Vec<T> squares{};
    along<T>(m.columns, [&](int64_t j, auto count) {
      const Vec<T> covariance = load_some(row + j, count) * to_covariance;
      squares += covariance * covariance;
      store_some(row + j, covariance * slope, count);
    });
    row[f] = T(-2 * spread * scale / variance);
    static_cast<T*>(parts)[task] = T(decorrelation * sum(squares) - spread * std::log(variance));
  });
}

template <class T>
void variance_terms(Matrices m, const void* centered, double scale, double spread, double decorrelation, double eps,
                    void* parts) {
  constexpr int64_t kBlock = 64;
  const int64_t blocks = ceil_div(m.columns, kBlock);
  for_each(m, m.positions * blocks, [=](int64_t task) {
    const int64_t t = task / blocks, first = task % blocks * kBlock, width = min(kBlock, m.columns - first);
    const int64_t start = t * m.rows * m.columns + first, end = start + m.rows * m.columns;
    const T* a = static_cast<const T*>(centered);
    T* grad = static_cast<T*>(m.data);
    T own[kBlock] = {};  // the sums of squares, and then the slopes
    for (int64_t row = start; row < end; row += m.columns)
      along<T>(width, [&](int64_t j, auto count) {
        const Vec<T> value = load_some(a + row + j, count);
        store(own + j, fma(value, value, load(own + j)));
      });
    for (int64_t f = 0; f < width; ++f) {
      const double variance = own[f] * scale;
      static_cast<T*>(parts)[t * m.columns + first + f] =
          T(-spread * std::log(variance + eps) - decorrelation * variance * variance);
      own[f] = T(-2 * scale * (spread / (variance + eps) + 2 * decorrelation * variance));
    }
    for (int64_t row = start; row < end; row += m.columns)
      along<T>(width, [&](int64_t j, auto count) {
        T* out = grad + row + j;
        store_some(out, fma(load_some(a + row + j, count), load(own + j), load_some(out, count)), count);
      });
  });
}

// Makes each square symmetric: with Add, the sum of itself and its transpose; otherwise its upper triangle.
template <class T, bool Add>
void symmetrize(Matrices m) {
  constexpr int L = kLanes<T>;
  const int64_t n = m.rows, bands = ceil_div(n, L);
  for_each(m, m.positions * bands, [=](int64_t task) {
    // Long and short bands alternate, which evens out the threads' shares.
    const int64_t turn = task % bands, top = (turn % 2 ? bands - 1 - turn / 2 : turn / 2) * L;
    T* square = static_cast<T*>(m.data) + task / bands * n * n;
    int64_t left = 0;
    for (; top + L <= n && left < top; left += L) {
      T *upper = square + left * n + top, *lower = square + top * n + left;
      Vec<T> tile[L];
      NEAW_UNROLL
      for (int k = 0; k < L; ++k) tile[k] = load(upper + k * n);
      transpose<T>(tile);
      NEAW_UNROLL
      for (int k = 0; k < L; ++k) store(lower + k * n, Add ? tile[k] += load(lower + k * n) : tile[k]);
      if constexpr (Add) {
        transpose<T>(tile);
        NEAW_UNROLL
        for (int k = 0; k < L; ++k) store(upper + k * n, tile[k]);
      }
    }
    for (int64_t i = top; i < min(top + L, n); ++i)
      for (int64_t j = left; j <= i; ++j) {
        if constexpr (Add) square[j * n + i] += square[i * n + j];
        square[i * n + j] = square[j * n + i];
      }
  });
}

template <class T>
constexpr LossStages kStages{hinge<T>,          softmax<T>,          center<T>,           decorrelate<T>,
                             variance_terms<T>, symmetrize<T, true>, symmetrize<T, false>};

}  // namespace

LossStages loss_stages(bool wide) { return wide ? kStages<double> : kStages<float>; }

}  // namespace neaw::NEAW_ISA
