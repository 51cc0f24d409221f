"""Ways to fit a model: NUTS, maximum likelihood and the Laplace approximation."""
