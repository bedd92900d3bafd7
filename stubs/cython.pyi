# What the compiled loops use of Cython's pure-Python mode, as it behaves when interpreted.
import builtins
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

_T = TypeVar("_T")

compiled: bool

bint: TypeAlias = builtins.int
char: TypeAlias = builtins.int
uchar: TypeAlias = builtins.int
ushort: TypeAlias = builtins.int
int: TypeAlias = builtins.int
uint: TypeAlias = builtins.int
longlong: TypeAlias = builtins.int
ulonglong: TypeAlias = builtins.int
Py_ssize_t: TypeAlias = builtins.int
double: TypeAlias = float
void: TypeAlias = None

class _Pointer:
    def __getitem__(self, index: builtins.int) -> builtins.int: ...
    def __setitem__(self, index: builtins.int, value: builtins.int) -> None: ...

p_uchar: TypeAlias = _Pointer
p_int: TypeAlias = _Pointer
p_uint: TypeAlias = _Pointer
p_longlong: TypeAlias = _Pointer
p_ulonglong: TypeAlias = _Pointer

class _Directive:
    def __call__(self, declaration: _T) -> _T: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exc: object) -> None: ...

nogil: _Directive
gil: _Directive
cfunc: _Directive
ccall: _Directive
cclass: _Directive
final: _Directive
inline: _Directive

def exceptval(value: builtins.int = ..., check: bool = ...) -> Callable[[_T], _T]: ...
def declare(kind: type[_T], value: Any = ..., visibility: str = ...) -> _T: ...
def cast(kind: type[_T], value: Any) -> _T: ...
