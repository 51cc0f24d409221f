"""Whatever fits a model, once or many times."""
