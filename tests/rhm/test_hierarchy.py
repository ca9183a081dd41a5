import itertools

import pytest
import torch
from torch.utils.data import DataLoader

from neaw.rhm import Hierarchy, Shape, train_test_split

SHAPES = [(1, 3, 2, 4, 2), (2, 4, 4, 4, 2), (3, 5, 7, 2, 2), (2, 3, 4, 5, 3), (3, 4, 3, 1, 2), (6, 8, 8, 8, 2)]


def spelled_out(hierarchy, feature, level):
    """Every string that a feature of `level + 1` can become."""
    if level == 0:
        return [(feature,)]
    return [
        sum(parts, ())
        for children in hierarchy.rules[level - 1][feature].tolist()
        for parts in itertools.product(*(spelled_out(hierarchy, child, level - 1) for child in children))
    ]


@pytest.mark.parametrize("shape", SHAPES[:5])
def test_drawing_everything_gives_what_the_rules_spell_out(shape):
    hierarchy = Hierarchy(*shape)
    codewords, objects = hierarchy.draw(hierarchy.shape.codewords)
    expected = [(word, o) for o in range(shape[2]) for word in spelled_out(hierarchy, o, shape[0])]
    assert sorted(zip(map(tuple, codewords.tolist()), objects.tolist(), strict=True)) == sorted(expected)
    assert len({word for word, _ in expected}) == len(expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_sets_are_distinct_disjoint_and_decode_exactly(shape):
    hierarchy = Hierarchy(*shape)
    train, test = train_test_split(hierarchy, min(hierarchy.shape.codewords - 1, 200), 300)
    codewords = torch.cat([train.codewords, test.codewords])
    assert len(codewords.unique(dim=0)) == len(codewords) == min(hierarchy.shape.codewords, 500)
    assert torch.equal(hierarchy.decode(codewords), torch.cat([train.objects, test.objects]))


def test_choices_are_uniform_where_codewords_number_past_int64():
    hierarchy = Hierarchy(6, 4)
    assert hierarchy.shape.codewords > 2**63
    objects, choices = hierarchy.parse(hierarchy.draw(4000)[0])
    shares = torch.nn.functional.one_hot(torch.cat([objects[:, None], *choices], 1)).float().mean(0)
    assert (shares - 0.25).abs().max() < 0.035


def test_the_seed_decides_everything():
    def drawn(seed):
        return Hierarchy(3, 5, seed=seed).draw(50, seed)[0]

    assert torch.equal(drawn(1), drawn(1)) and not torch.equal(drawn(1), drawn(2))


@pytest.mark.parametrize("level", [1, 2, 3])
def test_a_swap_changes_every_synonym_of_one_level_and_nothing_else(level):
    hierarchy = Hierarchy(3, 5)
    codewords, objects = hierarchy.draw(100)
    swapped_objects, after = hierarchy.parse(hierarchy.swap_synonyms(codewords, level))
    assert torch.equal(swapped_objects, objects)
    for number, (old, new) in enumerate(zip(hierarchy.parse(codewords)[1], after, strict=True), start=1):
        assert ((old != new) == (number == level)).all()


def test_pairs_show_the_same_object():
    hierarchy = Hierarchy(3, 5)
    train, _ = train_test_split(hierarchy, 100)
    partners = train.partners(torch.arange(100))
    assert torch.equal(train.objects[partners], train.objects) and (partners != torch.arange(100)).all()
    assert torch.equal(hierarchy.decode(hierarchy.encode(train.objects)), train.objects)
    assert torch.equal(train.objects[train.samples_of(train.objects)], train.objects)


def test_works_in_a_data_loader():
    train, _ = train_test_split(Hierarchy(2, 4), 10)
    codewords, objects = next(iter(DataLoader(train, batch_size=4)))
    assert torch.equal(codewords, train.codewords[:4]) and torch.equal(objects, train.objects[:4])


def test_a_string_outside_the_language_is_refused():
    hierarchy = Hierarchy(1, 3, 2, 1)
    unused = next(
        pair for pair in itertools.product(range(3), repeat=2) if [list(pair)] not in hierarchy.rules[0].tolist()
    )
    first, second = hierarchy.rules[0][0, 0].tolist()
    for string in (unused, (first - 1, second + 3)):
        with pytest.raises(ValueError, match="row 0 is no codeword"):
            hierarchy.decode(torch.tensor([string]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Shape.of(2, 4, synonyms=5), r"v\^\(s-1\) = 4"),
        (lambda: Shape.of(2, 4, classes=5), r"v\^s = 16"),
        (lambda: Shape.of(10**9, 4), "the limit is"),
        (lambda: Shape.of(0, 4), "levels is 0"),
        (lambda: Shape.of(1, 4, arity=40), r"2\^62"),
        (lambda: Hierarchy(2, 10**8), "GiB"),
        (lambda: train_test_split(Hierarchy(2, 4), 256), "P_max = 256"),
        (lambda: train_test_split(Hierarchy(2, 4), 257, overlap=True), "P_max = 256"),
        (lambda: train_test_split(Hierarchy(8, 8), 10**13), "GiB of memory"),
    ],
)
def test_impossible_settings_name_their_bound(make, message):
    with pytest.raises(ValueError, match=message):
        make()
