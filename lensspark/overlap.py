"""Working ahead of a consumer, in threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
Result = TypeVar("Result")


def map_ahead(function: Callable[[T], Result], items: Iterable[T], ahead: int) -> Iterator[Result]:
    """`map`, with up to `ahead` further results under way. `Executor.map` would start them all."""
    if not ahead:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(ahead) as threads:
        for item in items:
            pending.append(threads.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
