import pytest
import torch
from safetensors.torch import save_file

import neaw_kernels as nk
from neaw.adam import Adam
from neaw.rhm import RULES, Network, Settings, synonym_sensitivity, train
from neaw.rhm.patches import Codes, cheapest
from neaw.rhm.probe import PENALTY, fit_probe
from neaw.rhm.rules import ica, neaw
from neaw.rhm.run import Run
from support.rhm_plain import activations


def briefly(rule, **options):
    steps = {} if rule in ("wta", "untrained") else {"steps": 3, "per_class": 4}
    return train(Settings(rule, **{"levels": 2, "vocab": 4, "train_size": 150} | steps | options))


@pytest.mark.parametrize("rule", ["clapp", "simclr", "lpl", "wta", "backprop"])
def test_defaults_solve_two_levels(rule):
    assert train(Settings(rule, 2, 6, train_size=864)).metrics["solved"]


@pytest.mark.parametrize("rule", ["untrained", "neaw", "ica"])
def test_without_a_sameness_signal_the_task_is_not_solved(rule):
    assert (
        briefly(rule, levels=3, train_size=2048, **({} if rule == "untrained" else {"steps": 50})).metrics[
            "relative_error"
        ]
        > 0.5
    )


def test_wta_undoes_five_levels_and_ignores_synonyms():
    network, _, test, metrics = train(Settings("wta", 5, 4, train_size=4 * 4**6))
    assert metrics["test_error"] == 0
    sensitivity = synonym_sensitivity(network, test.hierarchy, test.codewords[:200])
    assert (sensitivity.tril() == 0).all() and (sensitivity.diagonal(1) > 0.5).all()


def test_feedback_needs_its_masks():
    errors = {
        rule: train(Settings(rule, 3, 6, width=1, per_class=21, steps=2000, seed=1)).metrics["test_error"]
        for rule in ("fa", "dfa")
    }
    assert errors["fa"] <= 0.02 and errors["dfa"] > errors["fa"] + 0.02


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "shape", [{}, {"classes": 5, "synonyms": 3, "arity": 3, "depth": 1}, {"levels": 1, "train_size": 12}]
)
def test_every_rule_repeats_its_bits_and_survives_its_file(rule, shape, tmp_path):
    network, _, test, _ = briefly(rule, **shape)
    torch.testing.assert_close(briefly(rule, **shape).network.state_dict(), network.state_dict(), rtol=0, atol=0)
    network.save(tmp_path / "network.safetensors")
    assert torch.equal(Network.load(tmp_path / "network.safetensors")(test.codewords), network(test.codewords))
    assert not any(tensor.is_inference() for tensor in network.buffers())


def test_the_network_equals_its_dense_form_and_standardises_on_the_training_set():
    network, seen, test, _ = briefly("lpl", levels=4, train_size=9000, width=1)
    for codewords in (seen.codewords, test.codewords[:3]):
        plain = activations(network, codewords)
        torch.testing.assert_close(
            [codes.dense() for codes in network.activations(codewords)], plain, atol=1e-4, rtol=1e-4
        )
    for z in activations(network, seen.codewords)[:-1]:
        assert z.mean((0, 1)).abs().max() < 1e-3 and z.std() == pytest.approx(1, abs=1e-3)


def test_adam_equals_torchs():
    ours, theirs = torch.ones(5, 3), torch.ones(5, 3)
    adam, optimizer = Adam([ours], 0.2), torch.optim.Adam([theirs], 0.1)
    for gradient in torch.randn(4, 3, 5).mT:
        theirs.grad = gradient.contiguous()
        adam.step([gradient], 0.5)
        optimizer.step()
    torch.testing.assert_close(ours, theirs)


def test_the_probe_is_logistic_regression():
    from sklearn.linear_model import LogisticRegression

    codes, objects = Codes(torch.randn(30, 4) + 5, torch.randint(30, (400, 2))), torch.randint(3, (400,))
    features = codes.dense().flatten(1)
    expected = (
        LogisticRegression(C=1 / (800 * PENALTY), tol=1e-8, max_iter=500).fit(features, objects).predict_proba(features)
    )
    ours = fit_probe(codes, objects, 3)(cheapest(*codes)).softmax(1)
    assert abs(ours.numpy() - expected).max() < 5e-3


def test_the_hebbian_rule_separates_light_and_heavy_tailed_sources():
    sources = torch.cat([torch.rand(4000, 2) - 0.5, torch.distributions.Laplace(0, 1).sample((4000, 2))], 1)
    mixed = sources @ torch.randn(4, 4)
    white = (mixed := mixed - mixed.mean(0)) @ ica.whiten(mixed)
    weight = torch.eye(4)[None]
    for _ in range(150):
        weight = ica.hebbian_step(weight, white[None], 2.0, list)
    assert torch.corrcoef(torch.cat([sources, white @ weight[0]], 1).T)[:4, 4:].abs().amax(1).min() > 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "hebb"}, "choose one of clapp"),
        ({"rule": "wta", "lr": 0.1}, "lr does not apply to rule wta"),
        ({"rule": "lpl", "random_negatives": True}, "random_negatives does not apply"),
        ({"overlap": True}, "overlap does not apply"),
        ({"training": "joint", "lr": (0.1, 0.2)}, "one value"),
        ({"steps": (1, 2, 3, 4)}, "3 layers"),
        ({"depth": 4}, "from 1 to L = 3"),
        ({"lr": float("nan")}, "lr is"),
        ({"per_class": 1}, "at least 2"),
        ({"train_size": 6**8}, "P_max = 1679616"),
        ({"train_size": 10**15}, "P_max = 1679616"),
        ({"levels": 8, "vocab": 12}, "GiB of memory"),
        ({"width": 10**6}, "GiB of memory"),
        ({"rule": "lpl", "lr": 1e30, "steps": 5}, "diverged"),
    ],
)
def test_bad_settings_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        train(Settings(**options))


@pytest.mark.parametrize("codewords", [[[0, 1, 2, 4]], [[0, 1, 2]], [[0.0, 1.0, 2.0, 3.0]]])
def test_the_network_refuses_what_is_no_string_of_its_features(codewords):
    with pytest.raises(ValueError, match="codewords"):
        briefly("untrained").network(torch.tensor(codewords))


def test_a_step_of_neaw_is_that_of_the_ops_on_clouds_of_its_patches(monkeypatch):
    drawn, weights, draw = [], [], Run.random_patches

    def recording(run, inputs, count):
        numbers = draw(run, inputs, count)
        drawn.append(inputs.select(numbers).dense().unflatten(0, (neaw.CLOUDS, -1)))
        weights.append(run.network.hidden[-1].weight.clone())
        return numbers

    monkeypatch.setattr(Run, "random_patches", recording)
    network = briefly("neaw", steps=1, lr=0.5, arity=3).network
    for layer, clouds, weight in zip(network.hidden, drawn, weights, strict=True):
        assert not torch.equal(layer.weight, weight)
        nk.wta_step(clouds, weight, 0.5, backend="reference")
        torch.testing.assert_close(layer.weight, weight)


def test_a_version_1_file_of_winner_layers_opens(tmp_path):
    neurons, readout = torch.randn(5, 2 * 3), torch.randn(1, 5, 4)
    header = '{"version": 1, "vocab": 3, "arity": 2, "layers": ["WinnerLayer"]}'
    save_file({"layers.0.weight": neurons, "readout.weight": readout}, tmp_path / "old", {"neaw-rhm": header})
    network, codewords = Network.load(tmp_path / "old"), torch.randint(3, (20, 2))
    patches = network.symbols[codewords].flatten(1)
    winner = torch.cdist(patches, neurons).argmin(1)
    expected = (patches * neurons[winner]).sum(1, keepdim=True).relu() * readout[0, winner]
    torch.testing.assert_close(network(codewords), expected)


def test_damaged_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "network.safetensors"
    briefly("wta").network.save(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="damaged"):
        Network.load(path)
    save_file({}, path, {"neaw-rhm": '{"version": 2}'})
    with pytest.raises(ValueError, match="format version 2"):
        Network.load(path)
