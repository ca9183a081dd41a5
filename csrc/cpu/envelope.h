// Which neuron is nearest to s * e_j, as a table over s >= 0 for one column j.
//
// But for the common s^2, neuron k's squared distance is the line |w_k|^2 - 2 s W[k, j]. The winners are the lower
// envelope of those lines, and the table holds its corners, computed in double.
#pragma once

#include <algorithm>

#include "cpu/search.h"

namespace neaw::NEAW_ISA {

template <class T>
struct Line {
  T slope;  // W[k, j]
  int32_t neuron;
};

constexpr int kHead = 16;

template <class T>
struct Envelope {
  // Both arrays have room for kHead more than `size`.
  T* limits;  // ascending: lines[i] wins above limits[i - 1], up to limits[i]
  Line<T>* lines;
  int32_t size;
  const double* norm = nullptr;  // the neurons' squared norms if the lines were left untraced, with no limits

  // For many lines and few points, which cost less to scan than the lines do to trace.
  void leave_untraced(const Line<T>* candidates, int count, const double* norms) {
    std::copy_n(candidates, size = count, lines);
    std::fill_n(limits, kHead, T(-1));  // sends every look-up past the head
    norm = norms;
  }

  __attribute__((noinline)) Line<T> scan(double s) const {
    // Sums are held against the first norm, so that what tells the lines apart is not rounded away.
    const double base = norm[lines->neuron];
    const auto height = [&](Line<T> line) { return (norm[line.neuron] - base) - 2 * s * line.slope; };
    Line<T> best = *lines;
    double least = height(best);
    for (const Line<T>* line = lines + 1; line < lines + size; ++line) {
      const double own = height(*line);
      if (own < least || (own == least && line->neuron < best.neuron)) best = *line, least = own;
    }
    return best;
  }

  Line<T> winner(T s) const {
    if (norm) return scan(s);
    const int last = last_at_most(limits, 0, size - 1, just_below(s));
    return lines[min(last + 1, size - 1)];
  }

  // Of a positive number.
  static NEAW_INLINE T just_below(T s) { return bit_cast<T>(bit_cast<std::make_unsigned_t<Int<T>>>(s) - 1); }
};

// An envelope's first pieces, which a look-up compares at once. Few envelopes have more.
template <class T>
struct alignas(64) Head {
  T limits[kHead];
  Line<T> lines[kHead];

  void copy(const Envelope<T>& envelope) {
    for (int i = 0; i < kHead; i += kLanes<T>) {
      store(limits + i, lane_numbers<T>() + i < envelope.size ? load(envelope.limits + i) : splat(kInfinity<T>));
    }
    std::memcpy(lines, envelope.lines, sizeof lines / 2);
    if (envelope.size > kHead / 2) std::memcpy(lines + kHead / 2, envelope.lines + kHead / 2, sizeof lines / 2);
  }

  // kHead if it lies beyond the head.
  NEAW_INLINE int piece(T s) const {
    uint32_t passed = 0;
    NEAW_UNROLL
    for (int i = 0; i < kHead; i += kLanes<T>) passed |= lanes_below(load(limits + i), splat(s)) << i;
    return __builtin_ctz(~passed);
  }
};

template <class T>
struct Piece {
  double start;
  Line<T> line;
  Line<T> tie;  // the lowest neuron of all that meet at `start`
};

// Fills `envelope` from lines whose norms never fall and whose slopes rise. `pieces` is scratch for one a line.
template <class T>
void trace(const Line<T>* lines, int count, const double* norm, Piece<T>* pieces, Envelope<T>& envelope) {
  const auto lower = [](Line<T> a, Line<T> b) {
    const Line<T> both[] = {b, a};  // not a branch, which would be a coin toss
    return both[a.neuron < b.neuron];
  };
  Piece<T>* top = pieces;
  *top = {0, lines[0], lines[0]};
  for (const Line<T>* line = lines + 1; line < lines + count; ++line) {
    const auto crossing = [&] {
      return (norm[line->neuron] - norm[top->line.neuron]) / (2 * (double(line->slope) - top->line.slope));
    };
    double start = crossing();
    while (start < top->start && top > pieces) --top, start = crossing();
    if (start == top->start) *top = {start, *line, lower(top->tie, *line)};
    else top[1] = {start, *line, lower(top->line, *line)}, ++top;
  }
  int size = 0;
  const auto add = [&](Line<T> line, T limit) { envelope.lines[size] = line, envelope.limits[size++] = limit; };
  if (pieces->tie.neuron != pieces->line.neuron) add(pieces->tie, 0);
  for (const Piece<T>* piece = pieces; piece < top; ++piece) {
    const Piece<T>& next = piece[1];
    const T corner = T(min<double>(next.start, std::numeric_limits<T>::max()));
    const bool tied = corner == next.start && next.tie.neuron != piece->line.neuron;
    const bool short_of = (corner > next.start) | tied;
    add(piece->line, bit_cast<T>(bit_cast<std::make_unsigned_t<Int<T>>>(corner) - short_of));
    if (tied && next.tie.neuron != next.line.neuron) add(next.tie, corner);
  }
  add(top->line, kInfinity<T>);
  envelope.size = size;
}

}  // namespace neaw::NEAW_ISA
