"""Sixteen-bit products, where they pay."""

from functools import cache
from typing import Any

import torch


def fast_products() -> torch.autocast:
    """Inside it, matrix products are in bfloat16 where that is faster."""
    return torch.autocast("cpu", torch.bfloat16, enabled=fast_type() == torch.bfloat16)


@cache
def fast_type() -> torch.dtype:
    """bfloat16 is several times as fast where the processor has it, and far slower elsewhere."""
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return torch.bfloat16 if capabilities.get("avx512_bf16") else torch.float32
