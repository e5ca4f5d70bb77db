"""Centres and spreads from X, then the output weights from y."""
