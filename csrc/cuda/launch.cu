// The workspace and the launches: one to prepare, then two a step, forward and update. The update needs every point's
// winner and the next forward pass every new weight, so two is what a step's dependences allow.
#include <algorithm>
#include <limits>
#include <stdexcept>
#include <string>

#include "cuda/forward.cuh"
#include "cuda/update.cuh"

#ifndef NEAW_DEVICE_TYPE  // the host emulation in the tests defines both
#define NEAW_DEVICE_TYPE "cuda"
#define NEAW_OFF_LIMITS(address, bytes)
#endif

namespace neaw::cuda {

const char* const kDeviceType = NEAW_DEVICE_TYPE;

namespace {

int64_t ceil_div(int64_t size, int64_t tile) { return (size + tile - 1) / tile; }

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report it again
  throw std::runtime_error(std::string("the CUDA backend could not ") + action + ": " + cudaGetErrorString(status));
}

void launch(void (*kernel)(Step), const char* action, int64_t blocks, int threads, const Step& step, uintptr_t stream) {
  if (!blocks) return;
  if (blocks > std::numeric_limits<int>::max()) check(cudaErrorInvalidConfiguration, action);
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(unsigned(blocks));
  config.blockDim = dim3(threads);
  config.stream = reinterpret_cast<cudaStream_t>(stream);
  check(cudaLaunchKernelEx(&config, kernel, step), action);
}

// More points a warp share more of the work for each neuron; fewer give a small batch more blocks.
void launch_forward(const Step& step, int multiprocessors, uintptr_t stream) {
  const auto blocks = [&](int points_a_warp) { return step.B * ceil_div(step.N, kForwardWarps * points_a_warp); };
  const bool large = blocks(8) >= 2 * multiprocessors;
  launch(large ? forward<8> : forward<4>, "launch forward", blocks(large ? 8 : 4), kForwardThreads, step, stream);
}

}  // namespace

size_t lay_out(Job& job, char* workspace) {
  if (job.assigned) return 0;
  size_t used = 0;
  const auto take = [&](auto*& array, int64_t count) {
    const size_t end = used + count * sizeof(*array), next = (end / 256 + 2) * 256;
    if (workspace) {
      array = reinterpret_cast<std::remove_reference_t<decltype(array)>>(workspace + used);
      NEAW_OFF_LIMITS(workspace + end, next - end);
    }
    used = next;
  };
  Step& step = job.step;
  const bool gated = step.learn && step.rule.alpha == Coefficient::gate;
  for (int depth = 0; depth < step.depth; ++depth) {
    Layer& layer = step.layers[depth];
    layer.padded = ceil_div(layer.K, kTile) * kTile;
    const int64_t rows = (step.per_cloud ? step.B : 1) * layer.padded;
    take(layer.table, rows * layer.D);
    if (depth || step.index) take(layer.norms, rows), take(layer.parts, 2 * rows);
    if (!layer.winner) take(layer.winner, step.B * step.N), take(layer.value, step.B * step.N);
    if (gated && !layer.counts) take(layer.counts, step.B * layer.K);
    if (gated || layer.nearest) take(layer.keys, step.B * layer.K);
  }
  return used;
}

void enqueue(const Job& job) {
  check(cudaSetDevice(job.device), "use the device");  // this module has its own copy of the runtime
  int multiprocessors = 0;
  check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, job.device), "query the device");

  Step step = job.step;
  int64_t neurons = 0;
  for (int depth = 0; depth < step.depth; ++depth) neurons += step.layers[depth].K;
  if (!job.assigned) launch(prepare, "launch prepare", neurons, kNeuronThreads, step, job.stream);
  int64_t left = step.order ? job.order_size : step.B;
  do {
    step.B = std::min(step.B, left);
    left -= step.B;
    step.again = left > 0;
    if (!job.assigned) launch_forward(step, multiprocessors, job.stream);
    if (step.learn || step.layers[step.depth - 1].nearest) {
      launch(update, "launch update", neurons, kNeuronThreads, step, job.stream);
    }
    if (step.order) step.order += step.B;
  } while (left > 0);
}

}  // namespace neaw::cuda
