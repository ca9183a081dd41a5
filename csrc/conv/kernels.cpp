// Compiled once for each instruction set.
#include "conv/change.h"
#include "conv/competition.h"

namespace neaw::NEAW_ISA {
namespace {

// Waking a thread costs about as much as this many multiplications.
constexpr double kWorkForThreads = 2e5;

int threads_for(const ConvJob& job) {
  return double(job.images * job.patches + 16) * (job.neurons + 16) * job.inputs() < kWorkForThreads ? 1 : job.threads;
}

template <class T>
void compete(const ConvJob& job, const ConvOutputs& out) {
  Arena arena;
  Competition<T> competition(job, out, threads_for(job), arena);
  parallel(threads_for(job), [&](Team team) { competition.run(team); });
}

template <class T>
void add_change(const ConvJob& job, const ConvTerms& terms, double* total) {
  Arena arena;
  const Change<T> change(job, terms, arena);
  parallel(threads_for(job), [&](Team team) { change.add_to(team, total); });
}

}  // namespace

ConvKernels conv_kernels(bool wide) {
  return wide ? ConvKernels{compete<double>, add_change<double>} : ConvKernels{compete<float>, add_change<float>};
}

}  // namespace neaw::NEAW_ISA
