// Threads share the products. Each repeats the cheap work between them in its own memory, which spares barriers.
#include "classifier/steps.h"

#include "classifier/linear.h"

namespace neaw::NEAW_ISA {
namespace {

constexpr double kLayerNormEps = 1e-5;
constexpr int64_t kWeightsPerThread = 32768;

// What the threads share. Matrices are [units, samples]. The last layer has no gain or shift.
template <class T>
struct Layer {
  Layer(Learned<T> start, int64_t inputs, int64_t units, int64_t batch, bool hidden)
      : units(units),
        linear(start, inputs, units),
        bias(start + inputs * units),
        gain(bias + units),
        shift(gain + (hidden ? units : 0)),
        product(units, batch),
        output_error(hidden ? units : 0, batch) {}

  int64_t units;
  Linear<T> linear;
  Learned<T> bias, gain, shift;
  Strips<T> product, output_error;
};

// One thread's own view of a layer.
template <class T>
struct Work {
  Work(int64_t inputs, int64_t units, int64_t batch)
      : input(inputs, batch),
        input_by_sample(batch, inputs),
        normed(units, batch),
        error(units, batch),
        inverse_std(1, batch),
        gain(units) {}

  Strips<T> input, input_by_sample, normed, error, inverse_std;
  Buffer<T> gain;  // as in the forward pass: other threads update theirs while this one goes backward
};

template <class T>
void take_batch(const T* features, int64_t width, int64_t samples, Work<T>& first) {
  for (int64_t sample = 0; sample < samples; ++sample) {
    for (int64_t unit = 0; unit < width; unit += kLanes<T>) {
      store(first.input_by_sample.at(sample, unit), load_some(features + sample * width + unit, width - unit));
    }
  }
  first.input_by_sample.transpose_into(first.input, samples, width);
}

// The bias, LayerNorm and ReLU.
template <class T>
void activate(Layer<T>& layer, Work<T>& work, Work<T>& above, int64_t samples) {
  const int64_t units = layer.units;
  const T *bias = layer.bias.value, *shift = layer.shift.value;
  T* gain = work.gain.data();
  std::copy_n(layer.gain.value, units, gain);
  for (int64_t sample = 0; sample < samples; sample += kLanes<T>) {
    const T* product = layer.product.at(0, sample);
    T *normed = work.normed.at(0, sample), *output = above.input.at(0, sample);
    Vec<T> mean{}, variance{};
    for (int64_t unit = 0; unit < units; ++unit) mean += load(product + unit * kStrip<T>) + bias[unit];
    mean /= T(units);
    for (int64_t unit = 0; unit < units; ++unit) {
      const Vec<T> centered = load(product + unit * kStrip<T>) + bias[unit] - mean;
      store(normed + unit * kStrip<T>, centered);
      variance += centered * centered;
    }
    const Vec<T> inverse_std = T(1) / root(variance / T(units) + T(kLayerNormEps));
    store(work.inverse_std.at(0, sample), inverse_std);
    for (int64_t unit = 0; unit < units; ++unit) {
      const Vec<T> value = load(normed + unit * kStrip<T>) * inverse_std;
      store(normed + unit * kStrip<T>, value);
      store(output + unit * kStrip<T>, max(Vec<T>{}, fma(value, splat(gain[unit]), splat(shift[unit]))));  // keeps NaN
    }
  }
  above.input.transpose_into(above.input_by_sample, units, samples);
}

// Sets the error of the mean cross-entropy, and returns its sum. A short batch's spare samples get no error.
template <class T>
double cross_entropy(Layer<T>& layer, Work<T>& work, const T* targets, int64_t samples) {
  double loss = 0;
  for (int64_t sample = 0; sample < round_up(samples, kStrip<T>); ++sample) {
    const auto logit = [&](int64_t unit) { return *layer.product.at(unit, sample) + layer.bias.value[unit]; };
    const auto error = [&](int64_t unit) -> T& { return *work.error.at(unit, sample); };
    if (sample >= samples) {
      for (int64_t unit = 0; unit < layer.units; ++unit) error(unit) = 0;
      continue;
    }
    T top = -kInfinity<T>, total = 0;
    for (int64_t unit = 0; unit < layer.units; ++unit) top = max(top, logit(unit));
    for (int64_t unit = 0; unit < layer.units; ++unit) total += error(unit) = std::exp(logit(unit) - top);
    loss += std::log(total);
    for (int64_t unit = 0; unit < layer.units; ++unit) {
      const T target = targets[sample * layer.units + unit];
      error(unit) = (error(unit) / total - target) / T(samples);
      loss += target * (top - logit(unit));
    }
  }
  return loss;
}

// Updates this thread's part of a vector of parameters. A gradient is the sum of term(unit, sample) over the samples.
template <class T, class Term>
void update_vector(Team team, Learned<T> vector, int64_t units, int64_t samples, Adam<T> adam, Term term) {
  constexpr int L = kLanes<T>;
  const int64_t parts = ceil_div(units, L);
  for (int64_t first = team.begin(parts) * L; first < team.end(parts) * L; first += L) {
    Vec<T> sums[L] = {}, grad{};
    for (int64_t sample = 0; sample < samples; sample += L) {
      for (int i = 0; i < L; ++i) sums[i] += term(first + i, sample);
    }
    transpose<T>(sums);
    for (const Vec<T> part : sums) grad += part;
    adam.apply(vector + first, grad, units - first);
  }
}

// Takes the error back through ReLU and LayerNorm, and updates the gain and shift.
template <class T>
void deactivate(Team team, Layer<T>& layer, Work<T>& work, Work<T>& above, int64_t samples, Adam<T> adam) {
  const int64_t units = layer.units;
  const T* gain = work.gain.data();
  const auto passed = [&](int64_t unit, int64_t sample) {
    return load(above.input.at(unit, sample)) > 0 ? load(layer.output_error.at(unit, sample)) : Vec<T>{};
  };
  update_vector(team, layer.shift, units, samples, adam, passed);
  update_vector(team, layer.gain, units, samples, adam, [&](int64_t unit, int64_t sample) {
    return passed(unit, sample) * load(work.normed.at(unit, sample));
  });
  for (int64_t sample = 0; sample < samples; sample += kLanes<T>) {
    const T *normed = work.normed.at(0, sample), *output = above.input.at(0, sample);
    const T* output_error = layer.output_error.at(0, sample);
    T* error = work.error.at(0, sample);
    Vec<T> mean{}, slope{};
    for (int64_t unit = 0, at = 0; unit < units; ++unit, at += kStrip<T>) {
      const Vec<T> scaled = load(output + at) > 0 ? load(output_error + at) * gain[unit] : Vec<T>{};
      store(error + at, scaled);
      mean += scaled;
      slope += scaled * load(normed + at);
    }
    mean /= T(units), slope /= T(units);
    const Vec<T> inverse_std = load(work.inverse_std.at(0, sample));
    for (int64_t at = 0; at < units * kStrip<T>; at += kStrip<T>) {
      store(error + at, (load(error + at) - mean - slope * load(normed + at)) * inverse_std);
    }
  }
}

template <class T>
double step(Team team, std::vector<Layer<T>>& layers, std::vector<Work<T>>& works, const T* targets, int64_t samples,
            Adam<T> adam) {
  const int64_t last = layers.size() - 1;
  for (int64_t l = 0; l <= last; ++l) {
    layers[l].linear.forward(team, works[l].input, layers[l].product, samples);
    team.barrier();
    if (l < last) activate(layers[l], works[l], works[l + 1], samples);
  }
  const double loss = cross_entropy(layers[last], works[last], targets, samples);
  for (int64_t l = last; l >= 0; --l) {
    Layer<T>& layer = layers[l];
    Work<T>& work = works[l];
    if (l < last) deactivate(team, layer, work, works[l + 1], samples, adam);
    if (l > 0) layer.linear.backward(team, work.error, layers[l - 1].output_error, samples);
    if (l > 0 || l == last) team.barrier();  // for the last layer, also so that all have read the logits
    layer.linear.update(team, work.error, work.input_by_sample, samples, adam);
    update_vector(team, layer.bias, layer.units, samples, adam,
                  [&](int64_t unit, int64_t sample) { return load(work.error.at(unit, sample)); });
  }
  return loss;
}

template <class T>
double steps(const ClassifierSteps& job) {
  const int64_t batch = std::min(job.batch_size, job.rows), depth = job.widths.size() - 1;
  Learned<T> start{static_cast<T*>(job.parameters), static_cast<T*>(job.mean), static_cast<T*>(job.square)};
  std::vector<Layer<T>> layers;
  int64_t weights = 0;
  for (int64_t l = 0; l < depth; ++l) {
    const int64_t inputs = job.widths[l], units = job.widths[l + 1];
    const bool hidden = l + 1 < depth;
    layers.emplace_back(start, inputs, units, batch, hidden);
    start = start + (inputs + (hidden ? 3 : 1)) * units;
    weights += inputs * units;
  }
  std::vector<std::vector<Work<T>>> works(std::min<int64_t>(job.threads, 1 + weights / kWeightsPerThread));
  for (auto& own : works) {
    for (int64_t l = 0; l < depth; ++l) own.emplace_back(job.widths[l], job.widths[l + 1], batch);
  }

  double total = 0;
  parallel(works.size(), [&](Team team) {
    for (Layer<T>& layer : layers) layer.linear.copy_in(team);
    double loss = 0;
    for (int64_t row = 0, number = job.steps_before + 1; row < job.rows; row += batch, ++number) {
      const int64_t samples = std::min(batch, job.rows - row), width = job.widths[0];
      take_batch(static_cast<const T*>(job.features) + row * width, width, samples, works[team.rank][0]);
      const T* targets = static_cast<const T*>(job.targets) + row * job.widths[depth];
      loss += step(team, layers, works[team.rank], targets, samples, Adam<T>(job.lr, number));
    }
    for (Layer<T>& layer : layers) layer.linear.copy_out(team);
    if (team.rank == 0) total = loss;
  });
  return total;
}

}  // namespace

double classifier_steps(const ClassifierSteps& job) { return job.wide ? steps<double>(job) : steps<float>(job); }

}  // namespace neaw::NEAW_ISA
