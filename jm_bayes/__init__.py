"""Joint models of repeated measures and dropout or death.

Names are imported when first used, so that the command starts at once.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
