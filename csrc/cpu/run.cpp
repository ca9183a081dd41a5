// Runs a job: the forward pass, a check that the step is safe, and the change. Compiled once for each instruction set.
#include <optional>

#include "common/pages.h"
#include "cpu/forward.h"
#include "cpu/learn.h"

namespace neaw::NEAW_ISA {
namespace {

// Waking a thread costs about as much as this many multiplications.
constexpr double kWorkForThreads = 1e5;

int threads_for(const Job& job, int64_t clouds) {
  double work = 0;
  for (const Layer& layer : job.layers) {
    work += 16.0 * layer.neurons * layer.inputs + double(clouds) * job.points * (layer.neurons + 16) * layer.inputs;
  }
  return work < kWorkForThreads ? 1 : usable_threads(job.threads);
}

// Learning reads outputs that the caller may not have asked for.
template <class T>
void keep_outputs_for_learning(Job& job, int64_t clouds, Arena& arena) {
  const bool gated = job.rule.alpha == Coefficient::gate;
  for (Layer& layer : job.layers) {
    const bool dense = &layer == &job.layers.front() && !job.one_hot;
    if (!gated && !layer.winner) {
      layer.winner = arena.take<int64_t>(clouds * job.points);
      layer.value = arena.take<T>(clouds * job.points);
    }
    if (gated && !layer.counts) layer.counts = arena.take<int64_t>(clouds * layer.neurons);
    if (gated && dense && !layer.nearest) layer.nearest = arena.take<int64_t>(clouds * layer.neurons);
  }
}

template <class T>
void prefer_huge_outputs(const Job& job, int64_t clouds) {
  for (const Layer& layer : job.layers) {
    prefer_huge_pages(layer.change, layer.neurons * layer.inputs * sizeof(T));
    if (job.task == Task::delta) continue;
    const int64_t points = clouds * job.points, neurons = clouds * layer.neurons;
    prefer_huge_pages(layer.winner, points * sizeof(int64_t));
    for (void* floats : {layer.value, layer.winner_dist}) prefer_huge_pages(floats, points * sizeof(T));
    for (int64_t* integers : {layer.counts, layer.nearest}) prefer_huge_pages(integers, neurons * sizeof(int64_t));
    prefer_huge_pages(layer.nearest_dist, neurons * sizeof(T));
  }
}

// Whether every input was in range and, in a step, no weight can leave it.
template <class T>
bool surely_safe(Team team, const Batch& batch, const Forward<T>& forward) {
  const Job& job = batch.job;
  double x = forward.extent(team, 0).x;
  for (size_t l = 0; l < job.layers.size(); ++l) {
    const Layer& layer = job.layers[l];
    const Extent extent = forward.extent(team, l);
    if (!(x < kSafe && extent.weight < kSafe)) return false;
    if (job.task == Task::step) {
      double alpha = job.rule.alpha == Coefficient::value ? extent.value : 1;
      if (job.rule.alpha == Coefficient::gate) alpha = max(std::abs(job.rule.a), std::abs(job.rule.b));
      if (layer.gate) alpha = magnitude_of_share<T>(Team{0, 1}, layer.gate, batch.size * layer.neurons);
      const double gamma = job.rule.gamma == Coefficient::value ? extent.value : 1;
      const double rate = wider(1 / kLimit, std::abs(layer.lr));  // the change must be finite at any rate
      if (!(rate < kSafe && alpha < kSafe && extent.weight + rate * alpha * (x + gamma * extent.weight) < kSafe))
        return false;
    }
    x = extent.value;
  }
  return batch.in_range();
}

// Layer::lr is already divided by the number of clouds.
template <class T>
bool apply_changes(const Job& job) {
  std::atomic<bool> safe{true};
  parallel(threads_for(job, 0), [&](Team team) {
    for (size_t l = 0; job.check && l < job.layers.size(); ++l) {
      const Layer& layer = job.layers[l];
      const auto reach = [&](const void* array) {
        return magnitude_of_share<T>(team, array, layer.neurons * layer.inputs);
      };
      if (!(reach(layer.weight) + std::abs(layer.lr) * reach(layer.change) + reach(layer.residual) < kSafe))
        safe = false;
    }
    team.barrier();
    for (size_t l = 0; safe && l < job.layers.size(); ++l) {
      const Layer& layer = job.layers[l];
      const int64_t first = team.begin(layer.neurons * layer.inputs),
                    n = team.end(layer.neurons * layer.inputs) - first;
      const auto share = [&](void* array) { return array ? static_cast<T*>(array) + first : nullptr; };
      const T* change = share(layer.change);
      commit(share(layer.weight), share(layer.residual), n, T(layer.lr),
             [=](int64_t d, Vec<T>) { return load_some(change + d, n - d); });
    }
  });
  return safe;
}

template <class T>
bool run_as(Job job) {
  if (job.task == Task::apply) return apply_changes<T>(job);
  const int64_t total = job.batch_size ? job.order_size : job.clouds;
  const int64_t clouds = job.batch_size ? min(job.batch_size, total) : total;
  const int threads = threads_for(job, clouds);
  Arena arena;
  std::vector<Terms<T>> terms;
  for (const Layer& layer : job.layers) {
    terms.push_back(job.rule.alpha == Coefficient::gate ? Terms<T>(clouds * layer.neurons, arena) : Terms<T>());
  }
  std::optional<Forward<T>> forward;
  std::vector<Learner<T>> learners;
  if (job.task == Task::step || job.task == Task::stack_delta) keep_outputs_for_learning<T>(job, clouds, arena);
  prefer_huge_outputs<T>(job, clouds);
  if (job.task != Task::delta) forward.emplace(job, terms, clouds, threads, arena);
  for (size_t l = 0; job.task != Task::forward && l < job.layers.size(); ++l)
    learners.emplace_back(job, l, terms[l], clouds, threads, arena);

  std::atomic<bool> suspect{false}, declined{false};
  parallel(threads, [&](Team team) {
    if (job.check && !(forward ? residuals_small<T>(team, job) : given_in_range<T>(team, {job, 0, clouds})))
      suspect = true;
    for (int64_t first = 0;; team.barrier()) {
      const Batch batch{job, first, min(clouds, total - first)};
      if (forward) {
        forward->run(team, batch);
      } else {
        for (int64_t cloud = team.begin(clouds); terms[0] && cloud < team.end(clouds); ++cloud) {
          if (!batch.length(cloud)) continue;
          weigh_terms(batch, job.layers[0], cloud, terms[0]);
          locate_terms(batch, 0, cloud, terms[0]);
        }
        team.barrier();
      }
      // Every thread reaches the same verdict.
      if (job.check && (suspect || (forward && !surely_safe(team, batch, *forward)))) return void(declined = true);
      const double share = 1.0 / max<int64_t>(1, batch.non_empty());
      for (size_t l = 0; l < learners.size(); ++l) learners[l].run(team, batch, job.layers[l].lr * share);
      if ((first += clouds) >= total) return;
    }
  });
  return !declined;
}

}  // namespace

bool run(const Job& job) { return job.is_double ? run_as<double>(job) : run_as<float>(job); }

}  // namespace neaw::NEAW_ISA
