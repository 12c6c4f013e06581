"""A function of the user's, in a form that any worker can load and that a cache can tell apart."""

import os
import pickle
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from msgspec import Struct

from tokenmill._base.errors import TokenmillError, UsageError, suggest
from tokenmill._base.fingerprint import fingerprint
from tokenmill._input.redaction.secrets import without_secrets

Function = Callable[[Any], Any]

_PACKAGE = str(Path(__file__).parents[1])
_NOT_THE_USERS = (_PACKAGE + os.sep, "<frozen", sysconfig.get_path("stdlib") + os.sep)


class Code(Struct, frozen=True):
    # This changes whenever the function does.
    key: str
    # This is a file's source or a pickle, or None if the function cannot leave this process.
    content: bytes | None
    path: str = ""
    name: str = ""

    def function(self) -> Function:
        return _loaded(self)


def code_of(given: object, option: str) -> Code:
    if callable(given):
        return _of_function(given)
    path, _, name = str(given).rpartition(":")
    if not (isinstance(given, str) and path and name.isidentifier()):
        raise UsageError(f"{option} cannot be {given!r}", "Write it as FILE.py:FUNCTION.")
    try:
        source = (file := Path(path).expanduser().absolute()).read_bytes()
    except OSError as error:
        raise TokenmillError(f"{option} {path}: {error.strerror}", "Check the path.") from None
    function = _defined_in(source, str(file), name)
    # The file may import others from its folder.
    beside = (own for _, own in _users_modules() if own.startswith(f"{file.parent}{os.sep}"))
    key = fingerprint(source, name, [Path(own).read_bytes() for own in sorted(beside)])
    return _Held(key, source, str(file), name, function)


class _Held(Code, frozen=True):
    """In the main process, threads call the very function that was given or first loaded."""

    held: Any = None

    def function(self) -> Function:
        function: Function = self.held
        return function

    def __reduce__(self) -> tuple[Any, ...]:
        return Code, (self.key, self.content, self.path, self.name)


def _of_function(function: Function) -> Code:
    import cloudpickle

    content = None
    with ExitStack() as stack, suppress(Exception):
        # The pickle then holds all of the user's code that the function reaches.
        known = cloudpickle.list_registry_pickle_by_value()
        for module in (own for own, _ in _users_modules() if own.__name__ not in known):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        content = cloudpickle.dumps(function)
    installed = getattr(sys.modules.get(getattr(function, "__module__", "")), "__file__", None)
    is_installed = installed and not _is_users(installed) and Path(installed).is_file()
    source = Path(str(installed)).read_bytes() if is_installed else b""
    return _Held(fingerprint(content or os.urandom(16), source), content, held=function)


def _is_users(file: str) -> bool:
    return not file.startswith(_NOT_THE_USERS) and "-packages" + os.sep not in file


def _users_modules() -> Iterator[tuple[ModuleType, str]]:
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        is_source = isinstance(file, str) and file.endswith(".py") and module.__name__ == name
        if is_source and name != "__main__" and _is_users(str(file)) and Path(str(file)).is_file():
            yield module, str(file)


@lru_cache(maxsize=16)
def _loaded(code: Code) -> Function:
    assert code.content is not None
    if code.path:
        return _defined_in(code.content, code.path, code.name)
    try:
        function: Function = pickle.loads(code.content)
    except Exception as error:
        raise TokenmillError(
            f"a worker cannot load your function: {described(error)}",
            "Install what it imports on every machine.",
        ) from None
    return function


def _defined_in(source: bytes, path: str, name: str) -> Function:
    module = ModuleType(f"tokenmill_step_{fingerprint(path)[:8]}")
    module.__file__ = path
    # As for a script, the file's neighbours can be imported. A dataclass looks its module up.
    if (folder := str(Path(path).parent)) not in sys.path:
        sys.path.append(folder)
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise TokenmillError(f"{path} cannot be run: {described(error)}", "Correct it.") from None
    finally:
        del sys.modules[module.__name__]
    functions: dict[str, Function] = {k: v for k, v in vars(module).items() if callable(v)}
    if name not in functions:
        raise UsageError(f'{path} has no function "{name}"', suggest(name, functions))
    return functions[name]


def described(error: BaseException) -> str:
    """Word an exception, with the last line of the user's own code that it came through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if _is_users(frame.filename)]
    where = f", at {own[-1].filename}:{own[-1].lineno} in {own[-1].name}" if own else ""
    return f"{type(error).__name__}: {without_secrets(str(error))[:300]}{where}"
