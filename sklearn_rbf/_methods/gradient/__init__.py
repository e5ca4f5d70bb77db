"""Supervised centres: centres, spreads, the input map and weights, by gradient descent."""
