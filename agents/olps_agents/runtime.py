"""Where torch runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from olps_gym import InputError


@contextmanager
def one_thread() -> Iterator[None]:
    """Run torch on one thread, so that a seed gives the same weights on any number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def checked_device(name: str) -> torch.device:
    """Return the device, or say why not: SB3 would fall back to the CPU in silence."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises all three
        cause = str(error).splitlines()[0]
        raise InputError(f"cannot use device {name!r} ({cause}): try 'cpu'") from error
