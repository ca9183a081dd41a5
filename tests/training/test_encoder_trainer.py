import numpy as np
import pytest
import torch

import neaw_kernels as nk
from neaw import Settings
from neaw.model import clouds
from neaw.seeds import generator_for
from neaw.training import EncoderTrainer, build_encoder
from neaw.training.encoder import plan_schedule
from support.toy_clouds import rod_dataset, small_best, small_settings

POINTS = rod_dataset().train.points


def trained(points, settings, gate=None):
    return EncoderTrainer(build_encoder(settings, 3, gate), points, settings).run().encoder.weights


def test_the_default_rate_is_the_papers_on_modelnet10():
    assert plan_schedule(Settings(), 3991, 1024).lr == pytest.approx(0.01)
    assert plan_schedule(Settings(rule="oja"), 3991, 10**6).lr == pytest.approx(0.01)


@pytest.mark.parametrize(("count", "points", "epochs"), [(1, 8, 1), (30, 10**5, 50), (399, 1024, 3), (10**6, 64, 200)])
def test_the_default_rate_keeps_the_movement_at_any_size(count, points, epochs):
    schedule = plan_schedule(Settings(epochs=epochs), count, points)
    assert schedule.steps == schedule.passes_per_epoch * epochs * -(-count // 4) >= 400
    assert schedule.lr * schedule.steps / points == pytest.approx(0.01 * 49900 / 1024)


def test_short_trainings_take_the_planned_steps():
    steps = []
    settings = small_settings(lr=None, epochs=2, widths=(4,))
    trained(POINTS[:5], settings, lambda counts: steps.append(len(counts)) or nk.activity_gate(counts))
    assert steps == [4, 1] * 200


@pytest.mark.parametrize("gate", [None, nk.activity_gate])
def test_training_is_learn_on_shuffled_batches(gate):
    settings = small_settings(lr=(0.1, 0.2, 0.3), epochs=2)
    plain = build_encoder(settings, 3, gate)
    for epoch in range(2):
        for batch in torch.randperm(45, generator=generator_for(0, "encoder", epoch)).split(4):
            plain.learn(torch.from_numpy(POINTS)[batch], settings.lr)
    torch.testing.assert_close(trained(POINTS, settings, gate), plain.weights)


def test_streaming_from_a_memory_map_gives_the_same_bits(tmp_path, monkeypatch):
    expected = trained(POINTS, small_settings())
    np.save(tmp_path / "points.npy", POINTS)
    monkeypatch.setattr(clouds, "RESIDENT_HOST_BYTES", 0)
    monkeypatch.setattr(clouds, "MAX_BLOCK_CLOUDS", 10)
    streamed = trained(np.load(tmp_path / "points.npy", mmap_mode="r"), small_settings())
    torch.testing.assert_close(streamed, expected, rtol=0, atol=0)


def test_no_epochs_leave_the_encoder_untrained():
    settings = small_settings(epochs=0, lr=None)
    torch.testing.assert_close(trained(POINTS, settings), build_encoder(settings, 3).weights, rtol=0, atol=0)


def test_divergence_is_reported():
    with pytest.raises(ValueError, match="diverged in epoch 1"):
        trained(POINTS, small_settings(lr=1e9))


@pytest.mark.parametrize("settings", [small_settings(), small_best(init="linear")])
def test_a_parametrized_weight_is_refused_and_not_left_untrained(settings):
    encoder, x = build_encoder(settings, 3), torch.rand(4, 16, 3)
    torch.nn.utils.parametrize.register_parametrization(encoder.layers[0], "weight", torch.nn.Tanh())
    for learn in (lambda: encoder.step(x, 0.1), lambda: encoder.steps(x, torch.arange(4), 2, 0.1)):
        with pytest.raises(ValueError, match="parametrization"):
            learn()
