"""Recognising how a data set is laid out. Each module here turns one layout into a `Catalogue`."""

import os

from neaw.data.catalogue import Catalogue
from neaw.data.files import extension_of, file_at, list_tree
from neaw.data.layouts.folders import catalogue_folders
from neaw.data.layouts.mnist import catalogue_idx
from neaw.data.layouts.modelnet import catalogue_hdf5, catalogue_resampled, list_prefix
from neaw.data.layouts.npz import catalogue_npz


def catalogue_path(path: str, seed: int) -> Catalogue:
    """The data set in a folder, a zip archive, an .npz file, or a single cloud's file."""
    folder, name = os.path.split(path)
    if os.path.isdir(path) or extension_of(name) == "zip":
        tree = list_tree(path)
        catalogue = catalogue_resampled(tree) or catalogue_hdf5(tree) or catalogue_idx(tree)
        return catalogue or catalogue_folders(path, tree, seed)
    if extension_of(name) == "npz":
        return catalogue_npz(path)
    if (prefix := list_prefix(name)) and (catalogue := catalogue_resampled(list_tree(folder or "."), prefix)):
        return catalogue
    catalogue = Catalogue()
    catalogue.train.add([file_at(path)])
    return catalogue
