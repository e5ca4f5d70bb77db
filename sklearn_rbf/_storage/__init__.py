"""Networks as `.npz` files without pickle. docs/file-format.md describes the format."""

from sklearn_rbf._storage.network_files import load_network, save_network
