// The _neaw_moments module. Only neaw_kernels/moments.py calls it, with checked, contiguous tensors.
#include <pybind11/pybind11.h>

#include <string>

#include "common/address.h"
#include "moments/moments.h"

namespace py = pybind11;

namespace neaw {
namespace {

// An empty name takes the fastest instruction set.
void run(const std::string& name, Address x, Address lengths, Address radii, Address out, int64_t clouds,
         int64_t points, int64_t scales, int64_t sample, bool wide, int threads) {
  const MomentsJob job{at(x),  at<int64_t>(lengths), at<double>(radii), at(out), clouds, points, scales, sample, wide,
                       threads};
#define NEAW_RUN(isa, supported) \
  if ((name.empty() || name == #isa) && (supported)) return isa::local_moments(job);
  NEAW_FOR_EACH_ISA(NEAW_RUN)
  throw py::value_error("this CPU has no instruction set " + name);
}

}  // namespace
}  // namespace neaw

PYBIND11_MODULE(_neaw_moments, module) {
  module.attr("interface_version") = NEAW_INTERFACE_VERSION;
  module.def("local_moments", neaw::run, py::call_guard<py::gil_scoped_release>());
}
