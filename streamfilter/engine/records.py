"""Records: named and typed fields that kernels, numpy and the store all read the same way."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Protocol, Self, TypeVar, get_args, overload

import numpy as np
from numpy.typing import NDArray

Int8 = Annotated[int, np.int8]
Int16 = Annotated[int, np.int16]
Int32 = Annotated[int, np.int32]

T = TypeVar("T", covariant=True)


class Table(Protocol[T]):
    """An array of records, as the type checker sees it: by position, or by a field's name."""

    @overload
    def __getitem__(self, index: int, /) -> T: ...
    @overload
    def __getitem__(self, index: str, /) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, index: slice | NDArray[Any], /) -> Self: ...
    def __setitem__(self, index: Any, value: Any, /) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[T]: ...


class Record:
    """Subclasses list their fields. A default also fills a field that stored data lacks."""

    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        fields = [
            (name, get_args(hint)[1] if get_args(hint) else hint)
            for name, hint in cls.__annotations__.items()
        ]
        cls.dtype = np.dtype((np.record, fields))

    @classmethod
    def table(cls, length: int, /, **fields: Any) -> Table[Self]:
        """Records with these values, and the defaults for the rest."""
        table: Any = np.zeros(length, cls.dtype)
        for name in cls.__annotations__:
            if name in fields or name in vars(cls):
                table[name] = fields[name] if name in fields else vars(cls)[name]
        return table  # type: ignore[no-any-return]
