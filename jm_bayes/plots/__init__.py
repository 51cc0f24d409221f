"""One function a picture. Each takes results and, if you like, the Axes to draw on."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
