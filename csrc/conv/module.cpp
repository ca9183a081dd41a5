// The _neaw_conv module. Only neaw_kernels/conv/in_place.py calls it, with checked, contiguous tensors.
#include <pybind11/pybind11.h>

#include <string>
#include <tuple>

#include "common/address.h"
#include "common/parallel.h"
#include "conv/kernels.h"

namespace py = pybind11;

namespace neaw {
namespace {

// The members of ConvJob, in order.
using JobFields =
    std::tuple<Address, int64_t, int64_t, int64_t, Address, int64_t, Address, int64_t, int64_t, Address, int64_t, int>;

ConvJob job_of(const JobFields& fields) {
  const auto [pixels, images, area, channels, starts, patches, offsets, runs, run, weight, neurons, threads] = fields;
  return {at(pixels), images, area,       channels, at<int64_t>(starts),    patches, at<int64_t>(offsets),
          runs,       run,    at(weight), neurons,  usable_threads(threads)};
}

void compete(const ConvKernels& self, const JobFields& job, Address winner, Address value, Address winner_dist,
             Address counts, Address nearest, Address nearest_dist) {
  self.compete(job_of(job), {at<int64_t>(winner), at(value), at(winner_dist), at<int64_t>(counts), at<int64_t>(nearest),
                             at(nearest_dist)});
}

void add_change(const ConvKernels& self, const JobFields& job, int alpha, int gamma, Address index, Address factor,
                Address total) {
  self.add_change(job_of(job), {Coefficient(alpha), Coefficient(gamma), at<int64_t>(index), at(factor)},
                  at<double>(total));
}

ConvKernels kernels(const std::string& name, bool wide) {
#define NEAW_PICK(isa, supported) \
  if (name == #isa && (supported)) return isa::conv_kernels(wide);
  NEAW_FOR_EACH_ISA(NEAW_PICK)
  throw py::value_error("this CPU has no instruction set " + name);
}

}  // namespace
}  // namespace neaw

PYBIND11_MODULE(_neaw_conv, module) {
  using namespace neaw;
  module.attr("interface_version") = NEAW_INTERFACE_VERSION;
  py::class_<ConvKernels>(module, "Kernels")
      .def("compete", compete, py::call_guard<py::gil_scoped_release>())
      .def("add_change", add_change, py::call_guard<py::gil_scoped_release>());
  module.def("kernels", kernels);
}
