import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.decomposition import PCA

from neaw import analysis
from neaw.analysis import plots
from neaw.plotting import new_figure, save_figure

RNG = np.random.default_rng(0)
LABELS = np.arange(60) % 4
FEATURES = (RNG.normal(size=(60, 9)) + 2 * RNG.normal(size=(4, 9))[LABELS]).clip(0) * (np.arange(9) != 5)


def dissimilarity(features):
    means = [features[label == LABELS].mean(0) for label in range(4)]
    return cdist(means, means, "cosine")


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_class_activity_and_dissimilarity_leave_out_unlabelled_clouds(convert):
    features, labels = convert(np.vstack([FEATURES, np.full(9, 99)])), convert(np.append(LABELS, -1))
    shares = [(FEATURES[label == LABELS] > 0).mean(0) for label in range(4)]
    np.testing.assert_allclose(analysis.class_activity(features, labels), shares)
    np.testing.assert_allclose(analysis.class_dissimilarity(features, labels), dissimilarity(FEATURES), atol=1e-12)


def test_knock_out_equals_silencing_each_neuron_even_with_a_class_missing():
    norms = [np.linalg.norm(dissimilarity(FEATURES * (np.arange(9) != neuron))) for neuron in range(9)]
    change, _ = analysis.knock_out(FEATURES, 2 * LABELS)
    np.testing.assert_allclose(change, np.array(norms) - np.linalg.norm(dissimilarity(FEATURES)), atol=1e-12)


def test_silencing_a_neuron_that_ignores_the_class_sets_the_classes_apart():
    change, selectivity = analysis.knock_out(np.array([[1, 1, 0], [1, 0, 1]]), np.array([0, 1]))
    assert selectivity.tolist() == [0, 0.5, 0.5] and change[0] > 0 > change[1]


def test_a_collapsed_encoder_gives_zeros_and_an_absent_class_nan():
    silent = np.zeros((60, 9))
    assert not analysis.class_dissimilarity(silent, LABELS).any() and not analysis.tsne(silent).any()
    assert analysis.principal_components(silent + 3) == 0
    assert analysis.class_activity(FEATURES, LABELS, classes=5)[4].isnan().all()


@pytest.mark.parametrize("share", [0.5, 0.95])
def test_principal_components(share):
    assert analysis.principal_components(FEATURES, share) == PCA(share).fit(FEATURES).n_components_


def test_confusion_matrix():
    predictions = np.random.default_rng(1).integers(0, 5, 60)
    expected = metrics.confusion_matrix(LABELS, predictions)
    np.testing.assert_array_equal(analysis.confusion_matrix(LABELS, predictions, 5), expected)


def test_tsne_keeps_tiny_clusters_apart():
    places = analysis.tsne(1e-6 * (np.eye(4)[LABELS] + 0.01 * FEATURES[:, :4]), iterations=300)
    assert (LABELS[torch.cdist(places, places).fill_diagonal_(torch.inf).argmin(1)] == LABELS).all()


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (FEATURES[0], LABELS, "shape"),
        (FEATURES, LABELS[1:], "for 60 clouds"),
        (FEATURES, LABELS.astype(str), "class numbers"),
        (FEATURES * np.nan, LABELS, "NaN"),
        (FEATURES, LABELS * 0 - 1, "has a label"),
        (FEATURES, LABELS + 1, "for 4 classes"),
    ],
)
def test_bad_input_names_its_cause(features, labels, message):
    with pytest.raises(ValueError, match=message):
        analysis.class_activity(features, labels, 4)


def test_class_names_are_not_read_as_tex(tmp_path):
    names = [r"$\nonsense{$", "_b", "c", "d"]
    figure, axes = new_figure()
    plots.draw_class_activity(axes[0, 0], analysis.class_activity(FEATURES, LABELS), names)
    plots.add_class_legend(figure, names)
    save_figure(figure, tmp_path / "figure.png")
    assert [label.get_text() for label in axes[0, 0].get_yticklabels()] == names
    assert [label.get_text() for label in figure.legends[0].get_texts()] == names
