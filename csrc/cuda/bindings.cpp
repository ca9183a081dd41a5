// The module _neaw_cuda. neaw_kernels/backends/cuda.py is its only caller, and has checked every size.
#include <pybind11/pybind11.h>

#include "cuda/job.h"

namespace py = pybind11;
using namespace neaw::cuda;

namespace {

// Fills fields from a tuple, in order. Pointers come as addresses.
class Reader {
 public:
  explicit Reader(py::handle tuple) : tuple_(tuple.cast<py::tuple>()) {}

  template <class... Fields>
  void operator()(Fields&... fields) {
    if (tuple_.size() != sizeof...(fields)) throw py::value_error("a tuple has the wrong length");
    (read(fields), ...);
  }

 private:
  template <class T>
  void read(T& field) {
    field = tuple_[next_++].cast<T>();
  }
  template <class T>
  void read(T*& field) {
    field = reinterpret_cast<T*>(tuple_[next_++].cast<uintptr_t>());
  }
  void read(neaw::Coefficient& field) { field = neaw::Coefficient(tuple_[next_++].cast<int>()); }

  py::tuple tuple_;
  size_t next_ = 0;
};

void run(py::tuple input, py::tuple batch, py::object rule, py::list layers, py::tuple where, py::function allocate) {
  if (layers.empty() || layers.size() > kMaxLayers) throw py::value_error("too few or too many layers");
  Job job{};
  Step& step = job.step;
  Reader{input}(step.x, step.index, step.lengths, step.stored, step.N, step.per_cloud, job.assigned);
  Reader{batch}(step.order, job.order_size, step.B);
  Reader{where}(step.gate, step.features, step.fault, job.device, job.stream);
  step.learn = !rule.is_none();
  if (step.learn) Reader{rule}(step.rule.alpha, step.rule.gamma, step.rule.a, step.rule.b);
  for (py::handle fields : layers) {
    Layer& l = step.layers[step.depth++];
    Reader{fields}(l.K, l.D, l.weight, l.residual, l.lr, l.device_lr, l.change, l.winner, l.value, l.winner_dist,
                   l.counts, l.nearest, l.nearest_dist);
  }
  lay_out(job, reinterpret_cast<char*>(allocate(lay_out(job, nullptr)).cast<uintptr_t>()));
  py::gil_scoped_release released;
  enqueue(job);
}

}  // namespace

PYBIND11_MODULE(_neaw_cuda, module) {
  module.attr("interface_version") = NEAW_INTERFACE_VERSION;
  module.attr("device_type") = kDeviceType;
  module.attr("max_layers") = kMaxLayers;
  module.attr("max_dense") = kMaxDense;
  module.def("run", &run, "Enqueue a job. allocate(bytes) returns the address of a workspace on its device.");
}
