"""Random numbers that belong to one training, so that threads and callers never share them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

# What our networks, torch's layers and distributions, and SB3 call when they draw.
_DRAWS = {
    Tensor.normal_,
    Tensor.uniform_,
    nn.init.kaiming_uniform_,
    nn.init.uniform_,
    torch.rand,
    torch.randn,
    torch._sample_dirichlet,
}
_LENDING = threading.RLock()


@contextmanager
def borrowed_generator(seed: int) -> Iterator[None]:
    """Seed torch's global generators for a user's module, and put them back afterwards.

    Dropout and its like draw from no other, so such trainings take turns.
    """
    gpus = range(torch.cuda.device_count())
    with _LENDING, torch.random.fork_rng(gpus):
        torch.manual_seed(seed)
        yield


class OwnDraws(TorchFunctionMode):
    """Inside `with`, this thread's torch draws come from the seed and not the global generator."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed = seed
        self._generators: dict[torch.device, torch.Generator] = {}

    def serve(self, owner: object, method: str) -> None:
        """Make one method of one object draw from here. Every torch call inside it is slower."""
        original = getattr(owner, method)

        def drawing(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return original(*arguments, **keywords)

        setattr(owner, method, drawing)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func in _DRAWS:
            device = getattr(args[0] if args else None, "device", torch.device("cpu"))
            if device not in self._generators:
                self._generators[device] = torch.Generator(device).manual_seed(self._seed)
            kwargs = kwargs | {"generator": self._generators[device]}
        return func(*args, **kwargs)
