"""Transfer with the epsilon-insensitive loss: `f(x) = rho * source(x) + p.g(x) + b`."""
