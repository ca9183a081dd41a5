// Vectors of the width that this translation unit is compiled for, on the compiler's own vector types.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define NEAW_INLINE inline __attribute__((always_inline))
#define NEAW_UNROLL _Pragma("GCC unroll 16")

namespace neaw::NEAW_ISA {

template <class T, int Bytes = NEAW_VECTOR_BYTES>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};

template <class T>
using Vec = typename VectorOf<T>::type;
// The integer as wide as T: what comparisons give, and what lane-wise indices are held in.
template <class T>
using Int = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
template <class T>
using IVec = Vec<Int<T>>;
template <class V>
using Element = std::decay_t<decltype(std::declval<V>()[0])>;

template <class T>
constexpr int kLanes = NEAW_VECTOR_BYTES / sizeof(T);
template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

constexpr int64_t ceil_div(int64_t n, int64_t unit) { return (n + unit - 1) / unit; }
constexpr int64_t round_up(int64_t n, int64_t unit) { return ceil_div(n, unit) * unit; }

template <class To, class From>
NEAW_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
NEAW_INLINE Vec<T> load(const T* from) {
  Vec<T> v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class T>
NEAW_INLINE void store(T* to, Vec<T> v) {
  std::memcpy(to, &v, sizeof v);
}

// A bit for each byte of the first n entries, of less than a vector.
template <class T>
NEAW_INLINE uint64_t first_bytes(int64_t n) {
  return n > 0 ? (uint64_t{1} << n * sizeof(T)) - 1 : 0;
}

// The first n entries (all lanes, if n is more), then zeros.
template <class T>
NEAW_INLINE Vec<T> load_some(const T* from, int64_t n) {
  if (__builtin_expect(n >= kLanes<T>, 1)) return load(from);
#if defined(__AVX512BW__) && NEAW_VECTOR_BYTES == 64
  return bit_cast<Vec<T>>(_mm512_maskz_loadu_epi8(first_bytes<T>(n), from));
#elif defined(__AVX2__) && NEAW_VECTOR_BYTES == 32 && !defined(__SANITIZE_ADDRESS__)  // it cannot see masked loads
  static_assert(sizeof(T) >= 4);
  const auto wanted = Vec<int32_t>{0, 1, 2, 3, 4, 5, 6, 7} < int32_t(n * int64_t{sizeof(T) / 4});
  return bit_cast<Vec<T>>(_mm256_maskload_epi32(reinterpret_cast<const int*>(from), bit_cast<__m256i>(wanted)));
#else
  Vec<T> v{};
  NEAW_UNROLL
  for (int lane = 0; lane < kLanes<T> - 1; ++lane) {
    if (lane >= n) break;
    v[lane] = from[lane];
  }
  return v;
#endif
}

template <class T>
NEAW_INLINE void store_some(T* to, Vec<T> v, int64_t n) {
  if (__builtin_expect(n >= kLanes<T>, 1)) return store(to, v);
#if defined(__AVX512BW__) && NEAW_VECTOR_BYTES == 64
  _mm512_mask_storeu_epi8(to, first_bytes<T>(n), bit_cast<__m512i>(v));
#else
  NEAW_UNROLL
  for (int lane = 0; lane < kLanes<T> - 1; ++lane) {
    if (lane >= n) break;
    to[lane] = v[lane];
  }
#endif
}

template <class T>
NEAW_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

template <class T>
NEAW_INLINE IVec<T> lane_numbers() {
  IVec<T> numbers{};
  NEAW_UNROLL
  for (int lane = 0; lane < kLanes<T>; ++lane) numbers[lane] = lane;
  return numbers;
}

// a * b + c, rounded once where the instruction set can.
template <class V>
NEAW_INLINE V fma(V a, V b, V c) {
  [[maybe_unused]] constexpr bool single = sizeof(Element<V>) == 4;
#if defined(__AVX512F__) && NEAW_VECTOR_BYTES == 64
  if constexpr (single) return _mm512_fmadd_ps(a, b, c);
  else return _mm512_fmadd_pd(a, b, c);
#elif defined(__FMA__) && NEAW_VECTOR_BYTES == 32
  if constexpr (single) return _mm256_fmadd_ps(a, b, c);
  else return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__) && NEAW_VECTOR_BYTES == 16
  if constexpr (single) return vfmaq_f32(c, a, b);
  else return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

// For scalars and vectors alike. With a NaN, both give b.
template <class V>
NEAW_INLINE V min(V a, V b) {
  return a < b ? a : b;
}

template <class V>
NEAW_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

// GCC would merge the generic forms with a neighbouring comparison, into a blend of several times the latency.
#if defined(__AVX2__) && NEAW_VECTOR_BYTES == 32
#define NEAW_X86(name) _mm256_##name
#elif defined(__x86_64__) && NEAW_VECTOR_BYTES == 16
#define NEAW_X86(name) _mm_##name
#endif
#if defined(__AVX512F__) && NEAW_VECTOR_BYTES == 64
// With a full mask, because GCC 12 warns about the undefined vector in the plain forms.
NEAW_INLINE Vec<float> min(Vec<float> a, Vec<float> b) { return _mm512_maskz_min_ps(-1, a, b); }
NEAW_INLINE Vec<float> max(Vec<float> a, Vec<float> b) { return _mm512_maskz_max_ps(-1, a, b); }
NEAW_INLINE Vec<double> min(Vec<double> a, Vec<double> b) { return _mm512_maskz_min_pd(-1, a, b); }
NEAW_INLINE Vec<double> max(Vec<double> a, Vec<double> b) { return _mm512_maskz_max_pd(-1, a, b); }
#elif defined(NEAW_X86)
NEAW_INLINE Vec<float> min(Vec<float> a, Vec<float> b) { return NEAW_X86(min_ps)(a, b); }
NEAW_INLINE Vec<float> max(Vec<float> a, Vec<float> b) { return NEAW_X86(max_ps)(a, b); }
NEAW_INLINE Vec<double> min(Vec<double> a, Vec<double> b) { return NEAW_X86(min_pd)(a, b); }
NEAW_INLINE Vec<double> max(Vec<double> a, Vec<double> b) { return NEAW_X86(max_pd)(a, b); }
#endif

// Lane i of the result is lane Pick::from(i) of a followed by b.
template <class Pick, class V, size_t... Lane>
NEAW_INLINE V shuffle_lanes(V a, V b, std::index_sequence<Lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pick::from(Lane)...);
#else
  return __builtin_shuffle(a, b, IVec<Element<V>>{Pick::from(Lane)...});
#endif
}

template <class Pick, class V>
NEAW_INLINE V shuffle(V a, V b) {
  return shuffle_lanes<Pick>(a, b, std::make_index_sequence<kLanes<Element<V>>>{});
}

template <int Stride>
struct Partner {
  static constexpr int from(int lane) { return lane ^ Stride; }
};

// Combines all lanes in a fixed order, and leaves the result in every lane.
template <class V, class Combine, int Stride = kLanes<Element<V>> / 2>
NEAW_INLINE V across(V v, Combine combine) {
  v = combine(v, shuffle<Partner<Stride>>(v, v));
  if constexpr (Stride > 1) return across<V, Combine, Stride / 2>(v, combine);
  else return v;
}

template <class V>
NEAW_INLINE V min_across(V v) {
  return across(v, [](V a, V b) { return min(a, b); });
}

template <class V>
NEAW_INLINE Element<V> largest(V v) {
  return across(v, [](V a, V b) { return max(a, b); })[0];
}

template <class V>
NEAW_INLINE Element<V> sum(V v) {
  return across(v, [](V a, V b) { return a + b; })[0];
}

// A vector's lanes as doubles.
template <class T>
using Widened = std::array<Vec<double>, sizeof(double) / sizeof(T)>;

template <class T>
NEAW_INLINE Widened<T> widen(Vec<T> v) {
  using Doubles = typename VectorOf<double, sizeof(Widened<T>)>::type;
  const Doubles doubles = __builtin_convertvector(v, Doubles);
  Widened<T> halves;
  std::memcpy(&halves, &doubles, sizeof halves);
  return halves;
}

template <class T>
NEAW_INLINE Vec<T> load_narrowed(const double* from) {
  typename VectorOf<double, sizeof(Widened<T>)>::type doubles;
  std::memcpy(&doubles, from, sizeof doubles);
  return __builtin_convertvector(doubles, Vec<T>);
}

// Bit i is set where lane i of a comparison is.
template <class V>
NEAW_INLINE uint32_t lane_bits(V mask) {
  [[maybe_unused]] constexpr bool single = sizeof(Element<V>) == 4;
#ifdef NEAW_X86
  if constexpr (single) return NEAW_X86(movemask_ps)(bit_cast<Vec<float>>(mask));
  else return NEAW_X86(movemask_pd)(bit_cast<Vec<double>>(mask));
#elif defined(__AVX512DQ__)
  if constexpr (single) return _mm512_movepi32_mask(bit_cast<__m512i>(mask));
  else return _mm512_movepi64_mask(bit_cast<__m512i>(mask));
#else
  return sum(mask & (1 << lane_numbers<Element<V>>()));
#endif
}

// The lane_bits of a < b. With AVX-512, GCC would widen the comparison's bits to a vector first.
template <class V>
NEAW_INLINE uint32_t lanes_below(V a, V b) {
#if defined(__AVX512F__) && NEAW_VECTOR_BYTES == 64
  if constexpr (std::is_same_v<V, Vec<float>>) return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
  if constexpr (std::is_same_v<V, Vec<double>>) return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
#endif
  return lane_bits(a < b);
}

// Interleaves the low or high halves of two vectors, within each 16 bytes.
template <int Lanes, int Group, int High>
struct Interleave {
  static constexpr int from(int lane) {
    return lane / Group * Group + High * Group / 2 + lane % Group / 2 + lane % 2 * Lanes;
  }
};

// Takes the even or odd runs of Stride lanes from two vectors in turn.
template <int Lanes, int Stride, int Odd>
struct Alternate {
  static constexpr int from(int lane) { return (lane & ~Stride) + Odd * Stride + (lane & Stride ? Lanes : 0); }
};

template <class T, int Stride>
NEAW_INLINE void swap_blocks(Vec<T>* rows) {
  constexpr int L = kLanes<T>;
  if constexpr (Stride < L) {
    NEAW_UNROLL
    for (int i = 0; i < L; ++i) {
      if (i & Stride) continue;
      const Vec<T> a = rows[i], b = rows[i + Stride];
      rows[i] = shuffle<Alternate<L, Stride, 0>>(a, b);
      rows[i + Stride] = shuffle<Alternate<L, Stride, 1>>(a, b);
    }
    swap_blocks<T, 2 * Stride>(rows);
  }
}

// Transposes kLanes<T> vectors: first each 16-byte square, where shuffles are cheap, then the squares themselves.
template <class T>
NEAW_INLINE void transpose(Vec<T>* rows) {
  constexpr int L = kLanes<T>, G = 16 / sizeof(T);
  NEAW_UNROLL
  for (int round = 1; round < G; round *= 2) {
    Vec<T> mixed[L];
    NEAW_UNROLL
    for (int i = 0; i < L; i += 2) {
      const int source = i / G * G + i % G / 2;
      mixed[i] = shuffle<Interleave<L, G, 0>>(rows[source], rows[source + G / 2]);
      mixed[i + 1] = shuffle<Interleave<L, G, 1>>(rows[source], rows[source + G / 2]);
    }
    NEAW_UNROLL
    for (int i = 0; i < L; ++i) rows[i] = mixed[i];
  }
  swap_blocks<T, G>(rows);
}

}  // namespace neaw::NEAW_ISA
