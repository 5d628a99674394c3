"""Keep the latest results of a function that costs about as much for one key as for a thousand."""

import asyncio
from collections.abc import Callable, Hashable, Sequence

from cachetools import LRUCache

from topictrail.errors import InputError

_KEPT_CHARACTERS, _OVERHEAD = 10_000_000, 200


class Memo[Key: Hashable, Value]:
    """The function runs in a thread. The keys that are asked for meanwhile go to it together, in its next call."""

    def __init__(self, function: Callable[[list[Key]], list[Value]]) -> None:
        self._function, self._turn = function, asyncio.Lock()
        self._kept: LRUCache[Key, tuple[Value, int]] = LRUCache(_KEPT_CHARACTERS, lambda entry: entry[1])
        self._wanted: set[Key] = set()

    def keys(self) -> list[Key]:
        return list(self._kept)

    async def get(self, keys: Sequence[Key]) -> list[Value]:
        found = self._among(keys)
        if missing := set(keys) - found.keys():
            self._wanted |= missing
            async with self._turn:
                found |= self._among(list(missing))
                if missing := missing - found.keys():
                    everyones, self._wanted = self._wanted | missing, set()
                    try:
                        found |= await self._compute([key for key in everyones if key not in self._kept])
                    except InputError:  # The bad key may be another caller's.
                        found |= await self._compute([key for key in dict.fromkeys(keys) if key in missing])
        return [found[key] for key in keys]

    def _among(self, keys: Sequence[Key]) -> dict[Key, Value]:
        return {key: self._kept[key][0] for key in keys if key in self._kept}

    async def _compute(self, keys: list[Key]) -> dict[Key, Value]:
        values = dict(zip(keys, await asyncio.to_thread(self._function, keys), strict=True))
        self._kept.update({key: (value, len(str(key)) + _OVERHEAD) for key, value in values.items()})
        return values
