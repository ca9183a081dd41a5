// Stands in for CUDA's header, so that csrc/cuda compiles for the host unchanged and runs under the sanitizers.
#pragma once

#include <sanitizer/asan_interface.h>

#include <cmath>
#include <cstddef>
#include <cstring>

#include "scheduler.h"

#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define threadIdx (emulation::thread_index())
#define blockIdx (emulation::block_index())

#define NEAW_DEVICE_TYPE "cpu"
#define NEAW_SHARED(Type, name) Type& name = *static_cast<Type*>(emulation::shared_memory(sizeof(Type)))
#define NEAW_OFF_LIMITS(address, bytes) ASAN_POISON_MEMORY_REGION(address, bytes)

using emulation::dim3;
using std::fabs;

inline void __syncthreads(int line = __builtin_LINE()) { emulation::block_barrier(line); }

inline unsigned __float_as_uint(float number) {
  unsigned bits;
  std::memcpy(&bits, &number, sizeof bits);
  return bits;
}

inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline long long __double2ll_rn(double number) { return std::llrint(number); }

inline unsigned __shfl_sync(unsigned mask, unsigned mine, int lane) { return emulation::exchange(mask, mine)[lane]; }
inline int __shfl_sync(unsigned mask, int mine, int lane) { return int(__shfl_sync(mask, unsigned(mine), lane)); }

inline float __shfl_sync(unsigned mask, float mine, int lane) {
  const unsigned bits = __shfl_sync(mask, __float_as_uint(mine), lane);
  std::memcpy(&mine, &bits, sizeof bits);
  return mine;
}

inline unsigned __shfl_xor_sync(unsigned mask, unsigned mine, int flip) {
  return __shfl_sync(mask, mine, int(threadIdx.x % 32) ^ flip);
}

inline unsigned __reduce_min_sync(unsigned mask, unsigned mine) { return emulation::exchange(mask, mine)[32]; }

// Relaxed, as CUDA's are: an atomic orders nothing else, for the race detector either.
template <class T>
T atomicAdd(T* address, T number) {
  return __atomic_fetch_add(address, number, __ATOMIC_RELAXED);
}

template <class T>
T atomicOr(T* address, T bits) {
  return __atomic_fetch_or(address, bits, __ATOMIC_RELAXED);
}

// Threads change only at barriers, so a load and a store make one step.
template <class T>
T atomicMin(T* address, T number) {
  const T old = __atomic_load_n(address, __ATOMIC_RELAXED);
  return __atomic_exchange_n(address, number < old ? number : old, __ATOMIC_RELAXED);
}

template <class T>
T atomicMax(T* address, T number) {
  const T old = __atomic_load_n(address, __ATOMIC_RELAXED);
  return __atomic_exchange_n(address, number > old ? number : old, __ATOMIC_RELAXED);
}

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount };
using cudaStream_t = void*;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "invalid configuration argument"; }

inline cudaError_t cudaDeviceGetAttribute(int* number, cudaDeviceAttr, int) {
  *number = 3;  // so few that small tests reach the kernels for large batches too
  return cudaSuccess;
}

template <class Argument>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Argument), const Argument& argument) {
  static_assert(sizeof(Argument) <= 4096, "CUDA's limit for a kernel's arguments");
  struct Call {
    void (*kernel)(Argument);
    const Argument& argument;
  } call{kernel, argument};
  const auto body = [](void* call) { static_cast<Call*>(call)->kernel(static_cast<Call*>(call)->argument); };
  return emulation::launch(config->gridDim.x, config->blockDim.x, body, &call) ? cudaSuccess
                                                                               : cudaErrorInvalidConfiguration;
}
