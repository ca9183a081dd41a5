// The _neaw_gradients module. Only neaw_kernels/gradients/cpu.py calls it.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>

#include "common/address.h"
#include "gradients/backward.h"

namespace py = pybind11;

namespace neaw {
namespace {

// The members of BackwardJob, in order.
using Sizes = std::array<int64_t, 4>;
using Addresses = std::array<Address, 13>;

template <class T>
BackwardJob<T> job_of(Sizes sizes, bool per_cloud, Addresses addresses) {
  const auto floats = [&](int place) { return at<T>(addresses[place]); };
  const auto integers = [&](int place) { return at<const int64_t>(addresses[place]); };
  const auto [clouds, points, neurons, inputs] = sizes;
  return {clouds,    points,      neurons,   inputs,      per_cloud, floats(0), floats(1),  floats(2),  integers(3),
          floats(4), integers(5), floats(6), integers(7), floats(8), floats(9), floats(10), floats(11), floats(12)};
}

void run(Sizes sizes, bool is_double, bool per_cloud, bool one_hot, Addresses addresses, int threads) {
  if (is_double) backward(job_of<double>(sizes, per_cloud, addresses), one_hot, threads);
  else backward(job_of<float>(sizes, per_cloud, addresses), one_hot, threads);
}

}  // namespace
}  // namespace neaw

PYBIND11_MODULE(_neaw_gradients, module) {
  module.attr("interface_version") = NEAW_INTERFACE_VERSION;
  module.def("backward", neaw::run, py::call_guard<py::gil_scoped_release>());
}
