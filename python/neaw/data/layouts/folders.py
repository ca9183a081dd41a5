"""Folders that name classes and splits: `class/train/file`, `train/class/file`, `class/file`, or files alone."""

import unicodedata
from collections import Counter, defaultdict

from neaw.data.catalogue import Catalogue
from neaw.data.files import File, Tree, digest, extension_of
from neaw.data.formats import READERS

TEST_SHARE = 0.2

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "val")
_MAX_LISTS = 10  # A few tables beside the class folders list names or labels; more than this are clouds.
_UNLABELLED_FOLDERS = ("unlabelled", "unlabeled")

# Files by split and class, either of which may be None.
_Groups = dict[tuple[str | None, str | None], list[File]]


def catalogue_folders(root: str, tree: Tree, seed: int) -> Catalogue:
    catalogue = Catalogue()
    groups = _group(_without_wrappers(cloud_files(root, tree, catalogue.notes)), seed)
    splits = {split for split, label in groups if label is not None}
    if None in splits and len(splits) > 1:
        strays = [file.name for (split, label), files in groups.items() if not split and label for file in files]
        raise ValueError("\n  ".join([f"{root} has train or test folders, but these files are in neither:", *strays]))
    if None in splits:
        _hold_out(groups)
        catalogue.notes.append(f"no train and test folders: held out {TEST_SHARE:.0%} of each class, with seed {seed}")
    test_split = "val" if "val" in splits and "test" not in splits else "test"

    names = catalogue.class_names = sorted({label for split, label in groups if split == "train" and label})
    for (split, label), files in sorted(groups.items(), key=lambda group: (group[0][1] is None, group[0][1])):
        if label is None and split in ("train", None):
            catalogue.train.add(files)
            if names:
                catalogue.notes.append(f"{len(files)} files in no class folder train the encoder alone")
        elif label is None or split not in ("train", test_split):
            catalogue.notes.append(f"left out {len(files)} files in {'/'.join(filter(None, (split, label)))}")
        else:
            (catalogue.train if split == "train" else catalogue.test).add(files, _class_index(label, names, files))
    return catalogue


def cloud_files(root: str, tree: Tree, notes: list[str]) -> Tree:
    """Strip a tree to its clouds and meshes. What is left out goes into `notes`."""
    kept: Tree = {}
    skipped: Counter[str] = Counter()
    for folder, files in tree.items():
        for name in [name for name in files if extension_of(name) not in READERS]:
            skipped[files.pop(name).extension] += 1
        if files:
            kept[folder] = files
    for folder in _folders_above_classes(kept):
        tables = [name for name in kept[folder] if extension_of(name) in ("txt", "csv")]
        if len(tables) <= _MAX_LISTS:
            notes += [f"left out {kept[folder].pop(name).name}, taken for a list of names" for name in tables]
    kinds = ", ".join(f"{count} .{extension}" for extension, count in skipped.most_common(5))
    if not kept:
        found = f" (only {kinds})" if skipped else ""
        raise ValueError(f"{root} holds no meshes or clouds{found}; readable are {', '.join(READERS)}")
    if skipped:
        notes.append(f"left out files of other kinds in {root}: {kinds}")
    return {folder: files for folder, files in kept.items() if files}


def _folders_above_classes(tree: Tree) -> list[tuple[str, ...]]:
    """The folders that have files of their own beside the class or split folders."""
    parents = {folder[:depth] for folder in tree for depth in range(len(folder))}
    split_parents = {folder[:depth] for folder in tree for depth, part in enumerate(folder) if part.lower() in _SPLITS}
    found, wrapping = [], True
    for folder in sorted(parents, key=len):
        wrapping = wrapping and sum(len(other) == len(folder) for other in parents | set(tree)) == 1
        if folder in tree and (wrapping or folder in split_parents):
            found.append(folder)
    return found


def _without_wrappers(tree: Tree) -> Tree:
    """Step into a folder that holds everything, as an archive's top folder does."""
    while len(tops := {folder[:1] for folder in tree}) == 1 and (top := tops.pop()) and top[0].lower() not in _SPLITS:
        if all(len(folder) == 2 and folder[1].lower() in _SPLITS for folder in tree):
            break  # One class with its splits.
        tree = {folder[1:]: files for folder, files in tree.items()}
    return tree


def _group(tree: Tree, seed: int) -> _Groups:
    groups: _Groups = defaultdict(list)
    ranks: dict[File, bytes] = {}
    for folder, files in tree.items():
        # macOS stores accented names decomposed.
        parts = [unicodedata.normalize("NFC", part) for part in folder]
        depth = next((depth for depth, part in enumerate(parts) if part.lower() in _SPLITS), None)
        if depth is not None and depth > 1:
            example = next(iter(files.values())).name
            raise ValueError(f"{example}: {parts[depth]} lies too deep; give the folder that holds the classes")
        split = None if depth is None else _SPLITS[parts.pop(depth).lower()]
        label = parts[0] if parts and parts[0].lower() not in _UNLABELLED_FOLDERS else None
        groups[split, label] += files.values()
        if split is None and label is not None:
            # A rank of its own for each file keeps the split much the same when files are added.
            ranks |= {file: digest(seed, parts, name.rpartition(".")[0]) for name, file in files.items()}
    for (split, label), members in groups.items():
        if split is None and label is not None:
            members.sort(key=ranks.__getitem__)
    return groups


def _hold_out(groups: _Groups) -> None:
    for split, label in list(groups):
        if split is None and label is not None:
            files = groups.pop((split, label))
            held = min(max(1, round(TEST_SHARE * len(files))), len(files) - 1)
            groups["test", label], groups["train", label] = sorted(files[:held]), sorted(files[held:])


def _class_index(label: str, names: list[str], files: list[File]) -> int:
    if label in names:
        return names.index(label)
    alike = [index for index, name in enumerate(names) if name.casefold() == label.casefold()]
    if len(alike) != 1:
        raise ValueError(f"{files[0].name}: the class {label!r} has test files but no training files")
    return alike[0]
