// The clouds of one step, and one layer's arrays over them.
#pragma once

#include "cpu/job.h"
#include "cpu/search.h"

namespace neaw::NEAW_ISA {

// Unchecked cloud numbers and lengths are clamped here.
struct Batch {
  const Job& job;
  int64_t first, size;  // in the job's order

  int64_t source(int64_t cloud) const {
    return job.batch_size ? clamp_index(job.order[first + cloud], job.clouds) : cloud;
  }

  int64_t length(int64_t cloud) const {
    return job.lengths ? clamp_index(job.lengths[source(cloud)], job.points + 1) : job.points;
  }

  int64_t non_empty() const {
    int64_t count = 0;
    for (int64_t cloud = 0; cloud < size; ++cloud) count += length(cloud) > 0;
    return count;
  }

  bool in_range() const {
    for (int64_t cloud = 0; cloud < size; ++cloud) {
      if (job.batch_size && job.order[first + cloud] != source(cloud)) return false;
      if (job.lengths && job.lengths[source(cloud)] != length(cloud)) return false;
    }
    return true;
  }
};

// One cloud as a layer sees it.
template <class T>
struct Cloud {
  const T* x;
  const int64_t* index;  // null if dense

  Cloud from(int64_t point, int64_t inputs) const {
    return index ? Cloud{x + point, index + point} : Cloud{x + point * inputs, nullptr};
  }
};

// A non-empty cloud's input to a layer. After the first layer, that needs the outputs of the one before to be kept.
template <class T>
Cloud<T> input_of(const Batch& batch, size_t layer, int64_t cloud) {
  const Job& job = batch.job;
  if (layer == 0) {
    const Cloud<T> all{static_cast<const T*>(job.x), job.one_hot ? job.index : nullptr};
    return all.from(batch.source(cloud) * job.points, job.layers[0].inputs);
  }
  const Layer& before = job.layers[layer - 1];
  return Cloud<T>{static_cast<const T*>(before.value), before.winner}.from(cloud * job.points, 1);
}

}  // namespace neaw::NEAW_ISA
