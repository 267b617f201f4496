"""How a door offers something to the kernel, or to its own parts, without being named by them."""

from typing import Any, Generic, TypeVar

T = TypeVar("T")


class ServiceKey(Generic[T]):
    """Made once, beside the type that it stands for."""


class Services:
    def __init__(self) -> None:
        self._provided: dict[ServiceKey[Any], Any] = {}

    def __setitem__(self, key: ServiceKey[T], service: T) -> None:
        self._provided[key] = service

    def __getitem__(self, key: ServiceKey[T]) -> T:
        service: T = self._provided[key]
        return service

    def get(self, key: ServiceKey[T]) -> T | None:
        return self._provided.get(key)

    def setdefault(self, key: ServiceKey[T], service: T) -> T:
        self._provided.setdefault(key, service)
        return self[key]
