"""Networks whose units are picked from the samples: orthogonal least squares and evolution."""
