"""Networks as `.npz` files without pickle. docs/saving.md describes the format."""

from sklearn_rbf._storage.network_files import load_network, save_network
