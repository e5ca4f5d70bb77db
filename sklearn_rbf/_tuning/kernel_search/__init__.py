"""L-BFGS on blocks of rows, for a unit on every sample."""
