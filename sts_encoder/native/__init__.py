"""C kernels: each `.c` file sits beside the module that calls it and is loaded through `Kernel`."""

from sts_encoder.native.kernel import Kernel, string_buffers, variant

__all__ = ["Kernel", "string_buffers", "variant"]
