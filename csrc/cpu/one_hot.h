// The winners of one-hot input s * e_j, looked up in one envelope for each column and sign of s.
//
// A neuron can win for s > 0 only if no neuron of smaller norm has as high a W[k, j]. Taking the rows by norm, those
// are the running records of column j: about log K of them, found in one pass over the weights. For s < 0, mirror.
#pragma once

#include <cmath>
#include <vector>

#include "cpu/envelope.h"
#include "cpu/handover.h"
#include "cpu/magnitude.h"
#include "cpu/order.h"
#include "cpu/used_columns.h"

namespace neaw::NEAW_ISA {

template <class T>
class OneHotSearch final : public Search<T> {
  static constexpr int L = kLanes<T>;
  static constexpr int kUsualRecords = 12, kHandedTables = 1024, kStrip = 64, kAhead = 16, kCachedEntries = 1 << 18;
  static constexpr int kManyRecords = 48, kFewPoints = 8;  // of a table

  // The records of some rows. Nearly all of the room that the worst case needs is never touched.
  struct Records {
    int32_t* count;  // [tables]
    Line<T>* lines;  // [record, tables]
  };
  struct Beaten {
    uint64_t columns;  // a bit for each of a strip
    int32_t neuron;
  };
  struct alignas(64) Scratch {
    Order<double> order;
    Beaten* beaten;
    Line<T>* merged[2];
    Piece<T>* pieces;
  };

 public:
  // With `used`, `weights` is its copy. Each set of weights meets up to `points` points.
  OneHotSearch(Weights<T> weights, const UsedColumns<T>* used, int64_t points, bool signed_values, bool distances,
               int threads, Arena& arena)
      : w_(weights),
        whole_(used ? used->whole() : weights),
        used_(used),
        sides_(1 + signed_values),
        tables_(sides_ * w_.inputs),
        few_points_(points <= kFewPoints * tables_),
        norm_(arena.take<double>(w_.sets * w_.neurons)),
        minor_norm_(distances ? arena.take<double>(w_.sets * w_.neurons) : nullptr),
        envelopes_(arena.take<Envelope<T>>(w_.sets * tables_)),
        heads_(arena.take<Head<T>>(w_.sets * tables_)),
        limits_(arena.take<T>(w_.sets * tables_ * (w_.neurons + kHead))),
        lines_(arena.take<Line<T>>(w_.sets * tables_ * (w_.neurons + kHead))) {
    // With a set for each cloud, a thread prepares whole sets alone; otherwise the team shares the one.
    const int64_t owners = w_.sets > 1 ? threads : 1, slices = threads + w_.neurons / kChunk;
    for (int64_t owner = 0; owner < owners; ++owner) {
      records_.push_back({arena.take<int32_t>(slices * tables_), arena.take<Line<T>>(w_.neurons * tables_)});
    }
    for (int thread = 0; thread < threads; ++thread) {
      scratch_.push_back({Order<double>(min<int64_t>(kChunk, w_.neurons), arena),
                          arena.take<Beaten>(min<int64_t>(kChunk, w_.neurons)),
                          {arena.take<Line<T>>(w_.neurons), arena.take<Line<T>>(w_.neurons)},
                          arena.take<Piece<T>>(w_.neurons)});
    }
  }

  double prepare(Team team, int thread, int64_t set) override {
    Scratch& scratch = scratch_[thread];
    const Records& records = records_[w_.sets > 1 ? thread : 0];
    const auto [begin, end] = Rows(team, w_.neurons);
    if (handed(team)) {
      claim(norm_ + begin, end - begin);
      each_slice(team.size, records, [&](int owner, int64_t, int count, Records slice) {
        if (owner == team.rank) claim(slice.count, tables_), claim(slice.lines, min(count, kUsualRecords) * tables_);
      });
    }
    for (int64_t k = begin; k < end; ++k) {
      if (used_) used_->copy_row(k);
      sum_norm(set, k);
    }
    const double* norm = norm_ + set * w_.neurons;
    each_slice(team.size, records, [&](int owner, int64_t first, int count, Records slice) {
      if (owner != team.rank) return;
      scratch.order.sort(norm + first, count);
      for (int side = 0; side < sides_; ++side) find_records(scratch, set, first, count, side, slice);
    });
    return std::sqrt(magnitude(norm + begin, end - begin));
  }

  void join(Team team, int thread, int64_t set) override {
    Scratch& scratch = scratch_[thread];
    const Records& records = records_[w_.sets > 1 ? thread : 0];
    const double* norm = norm_ + set * w_.neurons;
    if (handed(team)) fetch_records(team, records);
    int64_t at = (set * tables_ + team.begin(tables_)) * (w_.neurons + kHead);
    for (int64_t table = team.begin(tables_); table < team.end(tables_); ++table) {
      int count = 0;
      claim(heads_ + set * tables_ + table, 1);
      each_slice(team.size, records, [&](int, int64_t, int, Records slice) {
        count = merge(scratch.merged[0], count, slice.lines + table, slice.count[table], norm, scratch.merged[1]);
        std::swap(scratch.merged[0], scratch.merged[1]);
      });
      Envelope<T>& envelope = envelopes_[set * tables_ + table] = {limits_ + at, lines_ + at, 0};
      if (few_points_ && count >= kManyRecords) envelope.leave_untraced(scratch.merged[0], count, norm);
      else trace(scratch.merged[0], count, norm, scratch.pieces, envelope);
      heads_[set * tables_ + table].copy(envelope);
      at += envelope.size;
    }
  }

  void fetch_prepared() const override {
    for (int64_t table = 0; tables_ <= kHandedTables && table < tables_; ++table) {
      fetch(heads_[table].limits, kHead), fetch(heads_[table].lines, kHead / 2);
    }
  }

  double sweep(int, const Chunk<T>& chunk) override {
    if (sides_ == 2) look_up<true>(chunk, chunk.winner, chunk.value);
    else look_up<false>(chunk, chunk.winner, chunk.value);
    if (!chunk.winner_dist) return 0;
    T* __restrict distances = chunk.winner_dist;
    const int size = chunk.size;
    for (int i = 0; i < size; ++i) distances[i] = square(chunk.set, chunk.winner[i], chunk.x[i], chunk.index[i]);
    for (int i = 0; i < size; ++i) distances[i] = std::sqrt(distances[i]);
    return 0;
  }

  T distance(int64_t set, int64_t neuron, const T* s, int64_t index) const override {
    return std::sqrt(square(set, neuron, *s, index));
  }

 private:
  NEAW_INLINE T square(int64_t set, int64_t neuron, double s, int64_t index) const {
    const int64_t row = set * w_.neurons + neuron;
    const double w = w_.row(set, neuron)[min<uint64_t>(index, w_.inputs - 1)];
    const double others[] = {norm_[row] - w * w, minor_norm_[row]};  // not a branch, which would be a coin toss
    return others[dominates(w * w, norm_[row])] + (s - w) * (s - w);
  }

  bool handed(Team team) const { return team.size > 1 && tables_ <= kHandedTables; }

  void fetch_records(Team team, Records records) const {
    const int64_t first = team.begin(tables_), tables = team.end(tables_) - first;
    fetch(norm_, w_.neurons);
    each_slice(team.size, records, [&](int owner, int64_t, int count, Records slice) {
      if (owner == team.rank) return;
      fetch(slice.count + first, tables);
      for (int record = 0; record < min(count, kUsualRecords); ++record) {
        fetch(slice.lines + record * tables_ + first, tables);
      }
    });
  }

  // At most one entry of a row does. Taking its square from the norm would cancel, so the others have their own sum.
  template <class V>
  static NEAW_INLINE auto dominates(V square, double norm) {
    return square > 0.75 * norm;
  }

  // Folds add(w, total) over a row, in double: training leaves the norms nearly tied.
  template <class Add>
  NEAW_INLINE double over_row(const T* row, Add add) const {
    Widened<T> even{}, odd{};
    const auto take = [&](Widened<T>& total, Vec<T> v) {
      const Widened<T> w = widen<T>(v);
      for (size_t h = 0; h < w.size(); ++h) total[h] = add(w[h], total[h]);
    };
    int64_t d = 0;
    for (; d + 2 * L <= whole_.inputs; d += 2 * L) take(even, load(row + d)), take(odd, load(row + d + L));
    for (; d < whole_.inputs; d += L) take(even, load_some(row + d, whole_.inputs - d));
    Vec<double> total{};
    for (size_t h = 0; h < even.size(); ++h) total += even[h] + odd[h];
    return sum(total);
  }

  NEAW_INLINE void sum_norm(int64_t set, int64_t k) {
    using V = Vec<double>;
    const double norm = norm_[set * w_.neurons + k] =
        over_row(whole_.row(set, k), [](V w, V total) { return fma(w, w, total); });
    if (!minor_norm_) return;
    const double peak = magnitude(w_.row(set, k), w_.inputs);
    minor_norm_[set * w_.neurons + k] =
        !dominates(peak * peak, norm) ? norm : over_row(whole_.row(set, k), [=](V w, V total) {
          return dominates(w * w, norm) ? total : fma(w, w, total);
        });
  }

  // A slice is some of one thread's rows, few enough to sort at once.
  template <class Visit>
  NEAW_INLINE void each_slice(int threads, Records records, Visit visit) const {
    for (int64_t owner = 0, first = 0; owner < threads; ++owner) {
      for (const int64_t end = Rows(Team{int(owner), threads}, w_.neurons).end; first < end; records.count += tables_) {
        const int count = min<int64_t>(kChunk, end - first);
        visit(owner, first, count, Records{records.count, records.lines + first * tables_});
        first += count;
      }
    }
  }

  // Which row sets a record is a coin toss, so neither pass branches on it.
  __attribute__((noinline)) void find_records(const Scratch& scratch, int64_t set, int64_t first, int rows, int side,
                                              Records slice) const {
    const int64_t tables = tables_;
    const T sign = side ? -1 : 1;
    const int32_t shortest = first + scratch.order.number(0);
    for (int64_t start = 0; start < w_.inputs; start += kStrip) {
      const int width = min<int64_t>(kStrip, w_.inputs - start);
      int32_t* count = slice.count + side * w_.inputs + start;
      Line<T>* lines = slice.lines + side * w_.inputs + start;
      const T* strip = w_.row(set, 0) + start;
      for (int j = 0; j < width; ++j) lines[j] = {sign * strip[shortest * w_.inputs + j], shortest}, count[j] = 1;
      const Beaten* row = scratch.beaten;
      const Beaten* end = width == kStrip ? list_beaten(scratch, strip, kStrip, sign, first, rows)
                                          : list_beaten(scratch, strip, width, sign, first, rows);
      for (uint64_t columns = row->columns; row < end;) {
        const int j = __builtin_ctzll(columns);
        lines[count[j]++ * tables + j] = {sign * strip[row->neuron * w_.inputs + j], row->neuron};
        columns &= columns - 1;
        const int64_t done = mask_if(!columns);
        columns |= row[1].columns & done, row -= done;
      }
    }
  }

  // Lists the rows, after the first, that set a record in a strip of columns. Returns the list's end.
  NEAW_INLINE Beaten* list_beaten(const Scratch& scratch, const T* strip, int width, T sign, int32_t first,
                                  int rows) const {
    const int64_t inputs = w_.inputs;
    const auto read = [&](int32_t neuron, int d) { return sign * load_some(strip + neuron * inputs + d, width - d); };
    Vec<T> highest[kStrip / L] = {};
    for (int d = 0; d < width; d += L) highest[d / L] = read(first + scratch.order.number(0), d);
    const bool far = rows * inputs > kCachedEntries;
    Beaten* next = scratch.beaten;
    for (int place = 1; place < rows; ++place) {
      const int32_t neuron = first + scratch.order.number(place);
      if (far && place + kAhead < rows) {
        const T* later = strip + (first + scratch.order.number(place + kAhead)) * inputs;
        for (int d = 0; d < width; d += kLine / sizeof(T)) __builtin_prefetch(later + d, 0, 2);
      }
      uint64_t columns = 0;
      NEAW_UNROLL
      for (int d = 0; d < width; d += L) {
        const Vec<T> w = read(neuron, d);
        columns |= uint64_t{lanes_below(highest[d / L], w)} << d;
        highest[d / L] = max(w, highest[d / L]);
      }
      *next = {columns, neuron};
      next += columns != 0;
    }
    *next = {};
    return next;
  }

  // The records of two sets of rows together, which are the same however the rows were sliced.
  NEAW_INLINE int merge(const Line<T>* a, int a_count, const Line<T>* b, int b_count, const double* norm,
                        Line<T>* to) const {
    int count = 0;
    for (int i = 0, j = 0; i < a_count || j < b_count;) {
      const bool from_a = j == b_count || (i < a_count && norm[a[i].neuron] <= norm[b[j * tables_].neuron]);
      const Line<T> line = from_a ? a[i++] : b[j++ * tables_];
      if (!count || line.slope > to[count - 1].slope) to[count++] = line;
    }
    return count;
  }

  template <bool kSigned>
  void look_up(const Chunk<T>& chunk, int64_t* __restrict winner, T* __restrict value) const {
    const Envelope<T>* envelopes = envelopes_ + chunk.set * tables_;
    const Head<T>* heads = heads_ + chunk.set * tables_;
    const int64_t inputs = w_.inputs;
    for (int i = 0, size = chunk.size; i < size; ++i) {
      const int64_t table =
          min<uint64_t>(chunk.index[i], inputs - 1) + (kSigned ? mask_if(chunk.x[i] < 0) & inputs : 0);
      const T s = std::abs(chunk.x[i]);
      const int piece = heads[table].piece(s);
      const Line<T> line = __builtin_expect(piece < kHead, 1) ? heads[table].lines[piece] : envelopes[table].winner(s);
      winner[i] = line.neuron, value[i] = s * line.slope;
    }
    for (int i = 0, size = chunk.size; i < size; ++i) value[i] = max(value[i], T(0));
  }

  Weights<T> w_, whole_;
  const UsedColumns<T>* used_;
  int sides_;
  int64_t tables_;  // the columns for s >= 0, then those for s < 0
  bool few_points_;
  double *norm_, *minor_norm_;
  Envelope<T>* envelopes_;
  Head<T>* heads_;
  T* limits_;
  Line<T>* lines_;
  std::vector<Records> records_;
  std::vector<Scratch> scratch_;
};

}  // namespace neaw::NEAW_ISA
