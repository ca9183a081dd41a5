// The _neaw_losses module. Only neaw_kernels/losses/cpu_stages.py calls it, with checked, contiguous tensors.
#include <pybind11/pybind11.h>

#include <string>
#include <tuple>
#include <type_traits>

#include "losses/stages.h"

namespace py = pybind11;

namespace neaw {
namespace {

// Python passes each pointer as an integer.
template <class T>
using Passed = std::conditional_t<std::is_pointer_v<T>, uintptr_t, T>;

template <class... Args>
void bind(py::class_<LossStages>& stages, const char* name, void (*LossStages::*stage)(Matrices, Args...)) {
  using Described = std::tuple<uintptr_t, int64_t, int64_t, int64_t, int>;
  const auto call = [stage](const LossStages& self, Described first, Passed<Args>... args) {
    const auto [data, positions, rows, columns, threads] = first;
    (self.*stage)({reinterpret_cast<void*>(data), positions, rows, columns, threads}, (Args)args...);
  };
  stages.def(name, call, py::call_guard<py::gil_scoped_release>());
}

LossStages kernels(const std::string& name, bool wide) {
#define NEAW_PICK(isa, supported) \
  if (name == #isa && (supported)) return isa::loss_stages(wide);
  NEAW_FOR_EACH_ISA(NEAW_PICK)
  throw py::value_error("this CPU has no instruction set " + name);
}

}  // namespace
}  // namespace neaw

PYBIND11_MODULE(_neaw_losses, module) {
  using namespace neaw;
  module.attr("interface_version") = NEAW_INTERFACE_VERSION;
  py::class_<LossStages> stages(module, "Stages");
  bind(stages, "hinge", &LossStages::hinge);
  bind(stages, "softmax", &LossStages::softmax);
  bind(stages, "center", &LossStages::center);
  bind(stages, "decorrelate", &LossStages::decorrelate);
  bind(stages, "variance_terms", &LossStages::variance_terms);
  bind(stages, "plus_transpose", &LossStages::plus_transpose);
  bind(stages, "mirror", &LossStages::mirror);
  module.def("kernels", kernels);
}
