#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <string_view>
#include <tuple>

#include "common/address.h"
#include "common/isa.h"
#include "common/parallel.h"
#include "cpu/job.h"

namespace py = pybind11;

namespace neaw {

#define DECLARE(isa, runs) \
  namespace isa {          \
  bool run(const Job&);    \
  }
NEAW_FOR_EACH_ISA(DECLARE)

namespace {

struct Isa {
  std::string_view name;
  Runner run;
};

std::vector<Isa> runnable_isas() {
  std::vector<Isa> isas;
#define ADD(isa, runs) \
  if (runs) isas.push_back({#isa, isa::run});
  NEAW_FOR_EACH_ISA(ADD)
  return isas;
}

// From the members of Layer, in order. The addresses that are left off the end are null.
Layer layer_of(const py::tuple& fields) {
  const auto whole = [&](size_t i) { return i < fields.size() ? fields[i].cast<int64_t>() : 0; };
  return {whole(0),
          whole(1),
          at(whole(2)),
          at(whole(3)),
          fields[4].cast<double>(),
          at(whole(5)),
          at(whole(6)),
          at<int64_t>(whole(7)),
          at(whole(8)),
          at(whole(9)),
          at<int64_t>(whole(10)),
          at<int64_t>(whole(11)),
          at(whole(12))};
}

bool run(std::tuple<size_t, int, bool, bool, bool, int> options,
         std::tuple<int64_t, int64_t, Address, bool, Address, Address> input,
         std::tuple<Address, int64_t, int64_t> schedule, const py::list& layers, Address features,
         std::tuple<int, int, double, double> rule) {
  static const std::vector<Isa> isas = runnable_isas();
  const auto [isa, task, is_double, check, per_cloud, threads] = options;
  const auto [clouds, points, x, one_hot, index, lengths] = input;
  const auto [order, order_size, batch_size] = schedule;
  const auto [alpha, gamma, a, b] = rule;
  Job job{Task(task),
          is_double,
          check,
          per_cloud,
          threads,
          clouds,
          points,
          at(x),
          one_hot,
          at<int64_t>(index),
          at<int64_t>(lengths),
          at<int64_t>(order),
          order_size,
          batch_size,
          {},
          at(features),
          Rule{Coefficient(alpha), Coefficient(gamma), a, b}};
  job.layers.reserve(layers.size());
  for (py::handle fields : layers) job.layers.push_back(layer_of(fields.cast<py::tuple>()));
  py::gil_scoped_release release;
  return isas.at(isa).run(job);
}

}  // namespace
}  // namespace neaw

PYBIND11_MODULE(_neaw_cpu, module) {
  std::vector<std::string_view> names;
  for (const auto& isa : neaw::runnable_isas()) names.push_back(isa.name);
  module.attr("interface_version") = NEAW_INTERFACE_VERSION;
  module.attr("instruction_sets") = names;
  module.def("usable_threads", &neaw::usable_threads);
  module.def("run", &neaw::run);
}
