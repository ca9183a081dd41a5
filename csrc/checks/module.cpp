// The _neaw_checks module: whether all of an array's entries lie in a range. Only neaw_kernels/checks/values.py calls
// it.
#include <pybind11/pybind11.h>

#include <algorithm>
#include <type_traits>

#include "common/address.h"
#include "common/parallel.h"

namespace py = pybind11;

namespace neaw {
namespace {

constexpr int64_t kEntriesForThreads = 1 << 16;

template <class T>
bool run_within(const T* entries, int64_t count, T low, T high) {
  std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t> outside = 0;  // in the top bit
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_integral_v<T>) {  // SSE2 cannot compare 64-bit integers
      outside |= (uint64_t(entries[i]) - low) | (high - uint64_t(entries[i]));
    } else {
      outside |= ((entries[i] >= low) & (entries[i] <= high)) ? 0 : ~decltype(outside){0};
    }
  }
  return !(outside >> (8 * sizeof outside - 1));
}

// Of an array [clouds, points, width]. With `lengths`, padding is skipped.
template <class T>
bool within(Address array, int64_t clouds, int64_t points, int64_t width, Address lengths, T low, T high, int threads) {
  const int64_t size = points * width;
  std::atomic<bool> all{true};
  parallel(clouds * size < kEntriesForThreads ? 1 : threads, [&](Team team) {
    const int64_t begin = team.begin(clouds * size), end = team.end(clouds * size);
    for (int64_t cloud = begin / size; cloud * size < end; ++cloud) {
      const int64_t length = lengths ? at<const int64_t>(lengths)[cloud] : points;
      const int64_t first = std::max(begin, cloud * size);
      const int64_t last = std::min(end, cloud * size + std::clamp<int64_t>(length, 0, points) * width);
      if (!run_within(at<const T>(array) + first, last - first, low, high)) all = false;
    }
  });
  return all;
}

}  // namespace
}  // namespace neaw

PYBIND11_MODULE(_neaw_checks, module) {
  module.attr("interface_version") = NEAW_INTERFACE_VERSION;
  module.def("floats_within", neaw::within<float>, py::call_guard<py::gil_scoped_release>());
  module.def("doubles_within", neaw::within<double>, py::call_guard<py::gil_scoped_release>());
  module.def("integers_within", neaw::within<int64_t>, py::call_guard<py::gil_scoped_release>());
}
