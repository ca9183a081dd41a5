// Runs a grid of CUDA threads on the calling thread.
#pragma once

#include <cstddef>

namespace emulation {

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};

// False for a grid that a GPU would refuse.
bool launch(unsigned blocks, unsigned threads, void (*body)(void*), void* argument);

dim3 thread_index();
dim3 block_index();

// The block's own allocation, full of NaN at first.
void* shared_memory(size_t bytes);

// Aborts unless the whole block comes to the barrier on this line.
void block_barrier(int line);

// The numbers of the warp's 32 lanes, and then the least of them. Like a shuffle, it orders no memory.
struct Lanes {
  unsigned operator[](int lane) const;
};
Lanes exchange(unsigned mask, unsigned mine);

}  // namespace emulation
