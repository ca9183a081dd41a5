// Scratch memory that the calling thread keeps between calls: fresh pages would cost more than a small step.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <new>
#include <vector>

namespace neaw::NEAW_ISA {

// One at a time on a thread. Take everything before going parallel, since taking can throw.
class Arena {
 public:
  ~Arena() {
    size_t total = 0;
    for (const Block& block : blocks_) total += block.bytes;
    while (total > kKeptBytes) {
      Block& largest =
          *std::max_element(blocks_.begin(), blocks_.end(), [](auto& a, auto& b) { return a.bytes < b.bytes; });
      total -= largest.bytes;
      largest = {};
    }
  }

  // Uninitialised, and on cache lines of its own.
  template <class T>
  T* take(int64_t count) {
    if (used_ == blocks_.size()) blocks_.emplace_back();
    Block& block = blocks_[used_++];
    const size_t bytes = size_t(count) * sizeof(T) + kSlack;
    if (block.bytes < bytes || !block.memory) {
      block = {};
      block.memory.reset(::operator new(bytes, kAlignment));
      block.bytes = bytes;
    }
    return static_cast<T*>(block.memory.get());
  }

 private:
#ifdef __SANITIZE_ADDRESS__
  static constexpr size_t kKeptBytes = 0, kSlack = 0;  // so that every overrun shows
#else
  // The slack keeps one thread's prefetcher, which runs on to the end of a page, off the lines that another writes.
  static constexpr size_t kKeptBytes = 16 << 20, kSlack = 4096;
#endif
  static constexpr std::align_val_t kAlignment{64};

  struct Free {
    void operator()(void* memory) const { ::operator delete(memory, kAlignment); }
  };
  struct Block {
    std::unique_ptr<void, Free> memory;
    size_t bytes = 0;
  };

  static std::vector<Block>& kept() {
    thread_local std::vector<Block> blocks;
    return blocks;
  }

  std::vector<Block>& blocks_ = kept();
  size_t used_ = 0;
};

}  // namespace neaw::NEAW_ISA
