"""Proof-carrying certificates for neural networks. Each command is one of these functions.

`__init__.pyi` lists them. Each is imported when it is first used, so that commands start quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
