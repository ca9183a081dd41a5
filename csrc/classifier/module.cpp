// The _neaw_classifier module. Only python/neaw/training/cpu_steps.py calls it, with checked, contiguous tensors.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <string>

#include "classifier/steps.h"
#include "common/address.h"

namespace py = pybind11;

namespace neaw {
namespace {

// An empty name takes the fastest instruction set.
double steps(const std::string& name, std::vector<int64_t> widths, bool wide, Address parameters, Address mean,
             Address square, Address features, Address targets, int64_t rows, int64_t batch_size, int64_t steps_before,
             double lr, int threads) {
  const ClassifierSteps job{widths,      wide, at(parameters), at(mean),     at(square), at(features),
                            at(targets), rows, batch_size,     steps_before, lr,         threads};
#define NEAW_PICK(isa, supported) \
  if ((name.empty() || name == #isa) && (supported)) return isa::classifier_steps(job);
  NEAW_FOR_EACH_ISA(NEAW_PICK)
  throw py::value_error("this CPU has no instruction set " + name);
}

}  // namespace
}  // namespace neaw

PYBIND11_MODULE(_neaw_classifier, module) {
  module.attr("interface_version") = NEAW_INTERFACE_VERSION;
  module.def("steps", neaw::steps, py::call_guard<py::gil_scoped_release>());
}
