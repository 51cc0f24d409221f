"""The PyMC model. Only ``data`` can be imported without importing PyMC."""
