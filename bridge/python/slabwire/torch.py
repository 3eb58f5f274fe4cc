"""Feeds a PyTorch model from an ensemble of simulations."""

import contextlib
import random
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike
from typing import Any, Literal, TypeVar

from ._arguments import naturals
from ._ensemble import Ensemble, matcher
from ._errors import Timeout
from ._extras import needs
from ._selections import Selection
from ._step import Step

with needs("slabwire.torch", "torch"):
    import torch
    from torch.utils.data import IterableDataset, get_worker_info

__all__ = ["EnsembleDataset"]

Sample = TypeVar("Sample")

_MAX_WORKERS = 1024

#: A worker that has nothing to read looks this often at whether the others have found the remaining sources.
_IDLE_SECONDS = 0.2


class EnsembleDataset(IterableDataset[Sample]):
    """The samples that `samples` makes of each step of an `Ensemble`, shuffled in a reservoir that holds so many.

    `variables` are names, or selections by name. The other arguments are those of `Ensemble`. Each of a
    DataLoader's workers reads some of the sources, and has a reservoir of its own. Give the loader `in_order=False`,
    so that a worker whose sources are still queued does not hold up the others. There is only one epoch.
    """

    def __init__(
        self,
        coupling_file: str | PathLike[str],
        variables: Iterable[str] | Mapping[str, Selection],
        samples: Callable[[Step], Iterable[Sample]],
        *,
        reservoir: int = 1000,
        job: str = "train",
        sources: str | Iterable[str] = "*",
        count: int | None = None,
        policy: Literal["latest", "all"] = "all",
        **settings: Any,
    ) -> None:
        self._coupling_file = coupling_file
        names = [variables] if isinstance(variables, str) else variables
        self._selections = dict(names) if isinstance(names, Mapping) else dict.fromkeys(names, ...)
        self._samples = samples
        self._reservoir = naturals("the reservoir", reservoir)[0]
        self._sources = [sources] if isinstance(sources, str) else list(sources)
        self._count = count
        self._options = {"job": job, "policy": policy, **settings}
        #: How many sources each worker has found.
        self._found = torch.zeros(_MAX_WORKERS, dtype=torch.int64).share_memory_()

    def __iter__(self) -> Iterator[Sample]:
        # torch.manual_seed decides this, and each worker has another.
        chance = random.Random(int(torch.randint(1 << 62, ())))
        held: list[Sample] = []
        for step in self._steps():
            for sample in self._samples(step):
                held.append(sample)
                if len(held) > self._reservoir:
                    yield _take_any(held, chance)
        while held:
            yield _take_any(held, chance)

    def _steps(self) -> Iterator[Step]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        matches = matcher(self._sources)
        earlier = int(self._found[worker])

        def is_own(name: str) -> bool:
            return matches(name) and zlib.crc32(name.encode()) % 65521 % workers == worker

        with Ensemble(self._coupling_file, sources=is_own, **self._options) as ensemble:
            for name, selection in self._selections.items():
                ensemble.subscribe(name, selection)
            while self._count is None or self._found.sum() < self._count or ensemble.found != ensemble.ended:
                step = None
                with contextlib.suppress(Timeout):
                    step = ensemble.next(_IDLE_SECONDS)
                self._found[worker] = earlier + len(ensemble.found)
                if step:
                    yield step


def _take_any(held: list[Sample], chance: random.Random) -> Sample:
    place = chance.randrange(len(held))
    held[place], held[-1] = held[-1], held[place]
    return held.pop()
