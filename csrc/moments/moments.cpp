// A vector holds points that lie close together, and only neighbours within reach of their bounding box are visited.
// That is exact: the others have weight 0. Each sum runs in the neighbours' own order, whatever the grouping.
#include "moments/moments.h"

#include <memory>

#include "common/parallel.h"
#include "common/simd.h"

namespace neaw::NEAW_ISA {
namespace {

constexpr int kChunk = 2048;  // points a task
constexpr int kCellBits = 4, kCells = 1 << 3 * kCellBits;
constexpr int kWord = 64;

// Sorts `count` points along a Z-order curve through their bounding cube.
template <class T>
void sort_by_cell(const T* x, int count, uint16_t* order) {
  T low[3] = {x[0], x[1], x[2]}, side = 0;
  for (int i = 0; i < count; ++i)
    for (int a = 0; a < 3; ++a) low[a] = min(x[3 * i + a], low[a]);
  for (int i = 0; i < count; ++i)
    for (int a = 0; a < 3; ++a) side = max(x[3 * i + a] - low[a], side);
  constexpr T kLast = (1 << kCellBits) - 1;
  const T scale = (kLast + 1) / side;
  uint16_t cells[kChunk], starts[kCells + 1] = {};
  for (int i = 0; i < count; ++i) {
    int cell = 0;
    for (int a = 0; a < 3; ++a) {
      const int step = int(min(max((x[3 * i + a] - low[a]) * scale, T(0)), kLast));  // NaN gives 0
      for (int bit = 0; bit < kCellBits; ++bit) cell |= (step >> bit & 1) << (3 * bit + a);
    }
    ++starts[(cells[i] = uint16_t(cell)) + 1];
  }
  for (int cell = 0; cell < kCells; ++cell) starts[cell + 1] += starts[cell];
  for (int i = 0; i < count; ++i) order[starts[cells[i]]++] = uint16_t(i);
}

// The points that count as neighbours, an axis at a time, padded to whole words with points out of any reach.
template <class T>
struct Neighbours {
  T* axis[3];
  int64_t count, padded;

  Neighbours(const T* x, int64_t n, int64_t sample, T* scratch) {
    const int64_t stride = ceil_div(n, sample);
    count = ceil_div(n, stride), padded = round_up(count, kWord);
    for (int a = 0; a < 3; ++a) {
      axis[a] = scratch + a * padded;
      for (int64_t j = 0; j < padded; ++j) axis[a][j] = j < count ? x[3 * j * stride + a] : kInfinity<T>;
    }
  }

  // A bit for each of kWord neighbours from `start` on: whether it is within reach of the box.
  NEAW_INLINE uint64_t near(int64_t start, const Vec<T>* low, const Vec<T>* high, T squared_radius) const {
    uint64_t bits = 0;
    NEAW_UNROLL
    for (int j = 0; j < kWord; j += kLanes<T>) {
      Vec<T> slack = splat(squared_radius);
      NEAW_UNROLL
      for (int a = 0; a < 3; ++a) {
        const Vec<T> p = load(axis[a] + start + j), gap = p - min(max(p, low[a]), high[a]);
        slack = fma(-gap, gap, slack);
      }
      bits |= uint64_t(lane_bits(slack > 0)) << j;
    }
    return bits;
  }
};

template <class T>
NEAW_INLINE void moments_around(const Vec<T>* centre, const Neighbours<T>& neighbours, T radius, Vec<T>* moments) {
  using V = Vec<T>;
  const V low[3] = {min_across(centre[0]), min_across(centre[1]), min_across(centre[2])};
  const V high[3] = {splat(largest(centre[0])), splat(largest(centre[1])), splat(largest(centre[2]))};
  const T squared_radius = radius * radius;
  V mass{}, x{}, y{}, z{}, xx{}, yy{}, zz{}, xy{}, xz{}, yz{};
  for (int64_t start = 0; start < neighbours.padded; start += kWord) {
    for (uint64_t bits = neighbours.near(start, low, high, squared_radius); bits; bits &= bits - 1) {
      const int64_t j = start + __builtin_ctzll(bits);
      const V dx = neighbours.axis[0][j] - centre[0], dy = neighbours.axis[1][j] - centre[1];
      const V dz = neighbours.axis[2][j] - centre[2];
      const V w = max(fma(-dz, dz, fma(-dy, dy, fma(-dx, dx, splat(squared_radius)))), V{});
      const V wx = w * dx, wy = w * dy, wz = w * dz;
      mass += w, x += wx, y += wy, z += wz;
      xx = fma(wx, dx, xx), yy = fma(wy, dy, yy), zz = fma(wz, dz, zz);
      xy = fma(wx, dy, xy), xz = fma(wx, dz, xz), yz = fma(wy, dz, yz);
    }
  }
  const V first = mass > 0 ? 1 / (mass * radius) : V{}, second = first / radius;
  x *= first, y *= first, z *= first;
  moments[0] = mass / (squared_radius * T(neighbours.count));
  moments[1] = x, moments[2] = y, moments[3] = z;
  moments[4] = xx * second - x * x, moments[5] = yy * second - y * y, moments[6] = zz * second - z * z;
  moments[7] = xy * second - x * y, moments[8] = xz * second - x * z, moments[9] = yz * second - y * z;
}

template <class T>
void run_chunk(const MomentsJob& job, int64_t cloud, int64_t first, T* scratch) {
  constexpr int L = kLanes<T>;
  const int64_t n = job.lengths ? min(max(job.lengths[cloud], int64_t(0)), job.points) : job.points;
  const int64_t row = job.scales * kMoments, rows = min(int64_t(kChunk), job.points - first);
  const int count = int(min(max(n - first, int64_t(0)), rows));
  T* out = static_cast<T*>(job.out) + (cloud * job.points + first) * row;
  std::memset(out + count * row, 0, (rows - count) * row * sizeof(T));
  if (count == 0) return;

  const T* x = static_cast<const T*>(job.x) + cloud * job.points * 3;
  const Neighbours<T> neighbours(x, n, job.sample, scratch);
  x += 3 * first;
  uint16_t order[kChunk];
  sort_by_cell(x, count, order);
  for (int start = 0; start < count; start += L) {
    T lanes[3][L];
    for (int lane = 0; lane < L; ++lane)
      for (int a = 0; a < 3; ++a) lanes[a][lane] = x[3 * order[min(start + lane, count - 1)] + a];
    const Vec<T> centre[3] = {load(lanes[0]), load(lanes[1]), load(lanes[2])};
    Vec<T> moments[kMoments];
    for (int64_t scale = 0; scale < job.scales; ++scale) {
      moments_around<T>(centre, neighbours, T(job.radii[scale]), moments);
      for (int lane = 0; lane < min(L, count - start); ++lane)
        for (int m = 0; m < kMoments; ++m) out[order[start + lane] * row + scale * kMoments + m] = moments[m][lane];
    }
  }
}

template <class T>
void run(const MomentsJob& job) {
  const int64_t chunks = ceil_div(job.points, kChunk), tasks = job.clouds * chunks;
  const int64_t room = 3 * round_up(min(job.points, job.sample), kWord);
  const int threads = tasks > 1 ? usable_threads(job.threads) : 1;
  const std::unique_ptr<T[]> scratch(new T[threads * room]);
  parallel(threads, [&](Team team) {
    for (int64_t task = team.rank; task < tasks; task += team.size)
      run_chunk<T>(job, task / chunks, task % chunks * kChunk, scratch.get() + team.rank * room);
  });
}

}  // namespace

void local_moments(const MomentsJob& job) { job.wide ? run<double>(job) : run<float>(job); }

}  // namespace neaw::NEAW_ISA
