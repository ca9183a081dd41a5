// A weight matrix's three products. Its gradient goes from the registers into Adam, and is never stored.
#pragma once

#include "classifier/adam.h"
#include "classifier/tiles.h"
#include "common/parallel.h"

namespace neaw::NEAW_ISA {

// Holds a copy of a weight [outputs, inputs] and of its moments, tile after tile, so that an update streams through
// memory. A thread always has the same outputs. Matrices are [units, samples], unless their name says `by_sample`.
template <class T>
class Linear {
 public:
  Linear(Learned<T> home, int64_t inputs, int64_t outputs)
      : home_(home),
        inputs_(inputs),
        outputs_(outputs),
        groups_(ceil_div(outputs, kTileRows)),
        group_size_((ceil_div(inputs, S) | 1) * Tile<T>::kSize),  // odd, so that groups share no cache sets
        size_((groups_ + 1) * group_size_),                       // one more, to prefetch from
        memory_(3 * size_) {}

  void copy_in(Team team) {
    each_piece(team, [](T* home, T* tiled, int64_t count) { std::copy_n(home, count, tiled); });
  }

  void copy_out(Team team) {
    each_piece(team, [](T* home, T* tiled, int64_t count) { std::copy_n(tiled, count, home); });
  }

  void forward(Team team, Strips<T>& input, Strips<T>& output, int64_t samples) {
    for (int64_t group = team.begin(groups_); group < team.end(groups_); ++group) {
      for (int64_t sample = 0; sample < samples; sample += S) {
        Tile<T> product;
        for (int64_t unit = 0; unit < inputs_; unit += S) {
          Tile<T>::prefetch(tile(group + 1, unit).value);
          product.template add<S, 1>(tile(group, unit).value, input.at(unit, sample), up_to_a_strip(inputs_ - unit));
        }
        product.store_to(output.at(group * kTileRows, sample));
      }
    }
  }

  // Reads every thread's outputs, so a barrier must come between this and `update`.
  void backward(Team team, Strips<T>& error, Strips<T>& input_error, int64_t samples) {
    const int64_t parts = ceil_div(inputs_, kTileRows);
    for (int64_t unit = team.begin(parts) * kTileRows; unit < team.end(parts) * kTileRows; unit += kTileRows) {
      for (int64_t sample = 0; sample < samples; sample += S) {
        Tile<T> product;
        for (int64_t group = 0; group < groups_; ++group) {
          Tile<T>::prefetch(tile(group, unit + S).value);
          product.template add<1, S>(tile(group, unit).value + unit % S, error.at(group * kTileRows, sample),
                                     kTileRows);
        }
        product.store_to(input_error.at(unit, sample));
      }
    }
  }

  void update(Team team, Strips<T>& error, Strips<T>& input_by_sample, int64_t samples, const Adam<T> adam) {
    for (int64_t group = team.begin(groups_); group < team.end(groups_); ++group) {
      for (int64_t unit = 0; unit < inputs_; unit += S) {
        const Learned<T> weights = tile(group, unit);
        for (const T* part : {weights.value, weights.mean, weights.square}) Tile<T>::prefetch(part + Tile<T>::kSize);
        Tile<T> grad;
        for (int64_t sample = 0; sample < samples; sample += S) {
          grad.template add<S, 1>(error.at(group * kTileRows, sample), input_by_sample.at(sample, unit),
                                  up_to_a_strip(samples - sample));
        }
        NEAW_UNROLL
        for (int i = 0; i < Tile<T>::kVectors; ++i) adam.apply(weights + i * kLanes<T>, grad.sums[i]);
      }
    }
  }

 private:
  static constexpr int S = kStrip<T>;

  static int64_t up_to_a_strip(int64_t count) { return count < S ? count : S; }

  // The tile that holds a group of outputs' weights from input `unit`.
  NEAW_INLINE Learned<T> tile(int64_t group, uint64_t unit) {
    T* value = memory_.data() + group * group_size_ + unit / S * Tile<T>::kSize;
    return {value, value + size_, value + 2 * size_};
  }

  template <class Copy>
  void each_piece(Team team, Copy copy) {
    const int64_t end = std::min(team.end(groups_) * kTileRows, outputs_);
    for (int64_t output = team.begin(groups_) * kTileRows; output < end; ++output) {
      for (int64_t unit = 0; unit < inputs_; unit += S) {
        const Learned<T> home = home_ + (output * inputs_ + unit);
        const Learned<T> tiled = tile(output / kTileRows, unit) + output % kTileRows * S;
        for (const auto part : {&Learned<T>::value, &Learned<T>::mean, &Learned<T>::square}) {
          copy(home.*part, tiled.*part, up_to_a_strip(inputs_ - unit));
        }
      }
    }
  }

  Learned<T> home_;
  int64_t inputs_, outputs_, groups_, group_size_, size_;
  Buffer<T> memory_;
};

}  // namespace neaw::NEAW_ISA
