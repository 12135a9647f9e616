"""The digests under which a study stores its cells, so that a changed agent is run again.

A value's key is a hash of its pickle, of the source files of the user's modules, and of the
libraries' versions. The pickle includes the code of the user's functions and classes, and every
value that they refer to.
"""

import hashlib
import io
import sys
import uuid
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import pandas as pd

from olps_gym.code_cache import source_digest
from olps_gym.errors import explain
from olps_gym.markets.market import Market
from olps_gym.studies import user_code
from olps_gym.studies.inputs import FileHints

LIBRARIES = ("numpy", "numba", "pandas", "scipy", "optuna", "torch", "stable-baselines3")
# Folders and files that only read finished cells, so that editing them reruns nothing.
_AFTER_THE_CELLS = frozenset(
    {"reports", "reporting", "figures", "survival.py"}
    | {"leaderboard.py", "runs.py", "statistics.py", "batch_means.py", "verdict.py"}
    | {"risk_bootstrap.py"}
)
# Code that uses one of these looks its settings up as it runs, where no pickle shows them.
_LOOKUPS = {"environ", "getenv", "argv", "parse_args", "parse_known_args"}
_LOOKUPS |= {"globals", "import_module", "__import__", "spec_from_file_location"}
# These open files in compiled code, where `inputs` cannot see which.
_FILE_READERS = {"duckdb", "h5py", "netCDF4", "polars", "pyarrow", "safetensors"}
_FILE_READERS |= {"read_hdf", "read_orc", "read_parquet"}
_FULL_NAME = "__module__", "__qualname__"
# What Python notes on a class for its own use.
_BOOKKEEPING = {"_abc_impl", "__annotations__", "__dict__", "__slotnames__", "__weakref__"}


class Key(NamedTuple):
    """The cache key of a value.

    Attributes:
        digest: It is random if there is a doubt, so that nothing is reused.
        modules: The user's modules behind the value.
        doubt: Why a change to the value might go unnoticed, or nothing.
        hints: What is known about the files that it may read.
    """

    digest: str
    modules: list[str]
    doubt: str
    hints: FileHints


@cache
def installation() -> str:
    """Digest our own code and the versions of the libraries that compute with it."""
    digest = hashlib.sha256(repr([version(name).partition("+")[0] for name in LIBRARIES]).encode())
    for package in user_code.OUR_PACKAGES:
        digest.update(source_digest(package, _AFTER_THE_CELLS).encode())
    return digest.hexdigest()


def key_of(value: object) -> Key:
    with ExitStack() as registrations:
        pickler = _Pickler(pickled := io.BytesIO(), registrations)
        try:
            pickler.dump(value)
            pickler.dump_imports()
            doubt = ""
        except Exception as error:  # pickling runs the user's code
            doubt = f"it cannot be pickled ({explain(error)})"
    files = user_code.files_behind(pickler.modules)
    if lookups := sorted(pickler.names & _LOOKUPS):
        doubt = f"its code uses {lookups[0]} as it runs"
    if readers := sorted(pickler.libraries & _FILE_READERS):
        doubt = f"its code uses {readers[0]}, whose files cannot be tracked"
    if unloaded := [name for name in pickler.named(files) if name not in sys.modules]:
        doubt = f"it imports {unloaded[0]} only as it runs"
    digest = hashlib.sha256(pickled.getvalue())
    for module in sorted({*files, *pickler.modules}):
        digest.update(_stamp(module))
    known_by = uuid.uuid4().hex if doubt else digest.hexdigest()[:32]
    texts = pickler.texts | {str(file.parent) for file in files.values()}
    hints = FileHints(
        frozenset({known_by, *pickler.definitions}), frozenset(pickler.caches), frozenset(texts)
    )
    return Key(known_by, list(files), doubt, hints)


def _stamp(module: str) -> bytes:
    """Return a module's version and source, unless `installation` has them."""
    top = module.partition(".")[0]
    if top in user_code.OUR_PACKAGES:
        return b""
    source, release = user_code.source_of(module), getattr(sys.modules.get(top), "__version__", "")
    return str(release).encode() + (source.read_bytes() if source else b"")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Gives equal values the same bytes in every process. They are never unpickled.

    Attributes:
        modules: Where the functions and classes that it met come from.
        names: The names that the code of the user's functions uses.
        libraries: The same names, and the packages behind those that are imported.
        definitions, caches: The user's functions and classes, and the cached ones, by name.
        texts: The strings and paths that it met.
    """

    def __init__(self, file: io.BytesIO, registrations: ExitStack) -> None:
        super().__init__(file, protocol=4)
        self.modules: dict[str, bool] = {}  # and whether each is the user's
        self.names, self.libraries = set[str](), set[str]()
        self.definitions, self.caches, self.texts = set[str](), set[str](), set[str]()
        self._registrations, self._opened = registrations, list[object]()

    def named(self, modules: Iterable[str]) -> list[str]:
        """Return those of these modules that the user's functions name, as an import does."""
        used = {part for name in self.names for part in name.split(".")}
        return [module for module in modules if module.rpartition(".")[2] in used]

    def dump_imports(self) -> None:
        """Add the modules that functions import for themselves, which are none of their values."""
        done: list[str] = []
        while (named := self.named(user_code.files_behind(self.modules))) != done:
            self.dump([sys.modules.get(module) for module in named])
            done = named

    def persistent_id(self, value: Any) -> Any:
        """Return what stands for a value, or None to pickle the value itself."""
        kind = type(value)
        # Whether equal texts or tuples are one object, and a set's order, differ among processes.
        if kind is str or issubclass(kind, PurePath):
            self.texts.add(str(value))
        if kind is str:
            return value.encode(errors="surrogatepass")
        if kind in (tuple, set, frozenset):
            return [kind.__name__, *(value if kind is tuple else sorted(value, key=repr))]
        if kind is CodeType:
            self.names.update(value.co_names)
            self.libraries.update(name.partition(".")[0] for name in value.co_names)
        elif issubclass(kind, FunctionType | type | ModuleType):
            return self._definition(value)
        elif issubclass(kind, Market):
            return [value.name, value.checksum, value.periods_per_year, value.to_arrays()]
        elif kind is pd.arrays.DatetimeArray:  # its own pickle changes as it is used
            return [str(value.dtype), value.asi8]
        elif kind is cached_property:
            return [value.func]
        elif kind.__module__.startswith("torch") and hasattr(kind, "detach"):
            return [value.detach().cpu().numpy()]  # a tensor's own pickle holds its address
        elif callable(value) and "__wrapped__" in getattr(value, "__dict__", ()):
            # A cached or compiled function would be pickled by its name alone.
            self.caches.add(".".join(str(getattr(value, name, "")) for name in _FULL_NAME))
            return None if self._is_users(kind.__module__) else [kind, value.__wrapped__]
        return None

    def _definition(self, value: Any) -> Any:
        is_module = isinstance(value, ModuleType)
        module = value.__name__ if is_module else value.__module__ or "__main__"
        if is_users := self._is_users(module):
            self.definitions.add(module if is_module else f"{module}.{value.__qualname__}")
        elif is_module or value.__name__ in self.names:
            self.libraries.add(module.partition(".")[0])
        if isinstance(value, FunctionType) or not is_users:
            return None
        for place, earlier in enumerate(self._opened):
            if earlier is value:
                return place
        self._opened.append(value)
        members = vars(value).items()
        if is_module:
            return [value.__name__, {name: each for name, each in members if name[:2] != "__"}]
        own = {name: each for name, each in members if name not in _BOOKKEEPING}
        return [value.__qualname__, type(value), value.__bases__, own]

    def _is_users(self, module: str) -> bool:
        if module not in self.modules:
            self.modules[module] = user_code.is_users(module)
            if self.modules[module]:
                self._registrations.enter_context(user_code.pickled_whole(module))
        return self.modules[module]
