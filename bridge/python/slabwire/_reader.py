"""The reading end of a stream."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, Literal

from numpy.typing import NDArray

from . import _native
from ._arguments import Communicator, options
from ._meshes import Box, Limits, Plane, mesh_selection
from ._reductions import Reduction, native_reduction
from ._selections import Selection, native
from ._step import Step
from ._stream_of_steps import StreamOfSteps
from ._variables import Variable, by_name


class Reader(StreamOfSteps):
    """One rank's end of a stream of steps from the job `source`. Opening it waits for nobody.

    The policy "latest" gives the newest whole step, and "all" gives every step or raises `Overrun`. All ranks
    get the same steps in the same order. The other arguments are as for `Writer`.

    `for` and `async for` give steps until the writer closes, or another thread stops or closes the reader.
    With `follow=True` it goes on to the next run.
    """

    def __init__(
        self,
        coupling_file: str | PathLike[str],
        job: str = "view",
        source: str = "sim",
        policy: Literal["latest", "all"] = "latest",
        *,
        rank: int | None = None,
        size: int | None = None,
        comm: Communicator | None = None,
        launch: str | None = None,
        **settings: object,
    ) -> None:
        self._native = _native.Reader(
            coupling_file, source, policy, options(job, rank, size, comm, launch, settings)
        )
        self._source = source
        self._coordinates: dict[str, NDArray[Any]] = {}
        self._abort_unless_closed(self._native.abort)

    def variables(self, timeout: float | None = None) -> dict[str, Variable]:
        """The writer's variables, by name. It waits for the writer's first step."""
        return by_name(self._native.variables(timeout))

    def subscribe(
        self,
        name: str,
        selection: Selection = ...,
        *,
        label: str | None = None,
        reduce: Reduction | None = None,
    ) -> None:
        """Asks for this part of a variable in every step. A change applies from some later step.

        With a `label`, steps hold the part under that, so a reader can take several parts of one variable.
        With `reduce`, the writer's ranks compute that from the part, and only the result comes.
        """
        self._native.subscribe(label or name, name, native(selection), native_reduction(reduce))

    def subscribe_mesh(
        self,
        name: str,
        fields: Iterable[str] | None = None,
        *,
        within: Box | None = None,
        cut_by: Plane | None = None,
        where: Limits | None = None,
        surface: bool = False,
        share: bool = False,
        label: str | None = None,
    ) -> None:
        """Asks for a mesh in every step, by default with all its fields. `step.mesh(name)` then has it.

        The writer's ranks cut out what the other arguments leave: the cells whose bounds meet the box `within`, those
        that the plane `cut_by` cuts, and those `where` fields lie between limits. With `surface`, their outer faces
        come in their place. With `share`, the reader's ranks divide them.
        """
        selection = mesh_selection(fields, within, cut_by, where, surface, share)
        self._native.subscribe_mesh(label or name, name, selection)

    def unsubscribe(self, name: str) -> None:
        """Ends the subscription with this name or label."""
        self._native.unsubscribe(name)

    def _next(self, timeout: float | None) -> Step | None:
        step = self._native.next(timeout)
        return None if step is None else Step(step, self._source, self._coordinates)

    def ack(self) -> None:
        """With `ack="manual"`: this rank needs none of the steps so far again, as after its own checkpoint."""
        if not self._has_unseen_step():
            self._native.ack()

    def set_parameter(self, name: str, value: float) -> None:
        """Asks the writer to change a parameter at its next `steer`. One rank's call is enough."""
        self._native.set_parameter(name, value)

    def pause(self) -> None:
        """Asks the writer to wait in `steer`, until any reader resumes it or this job is gone."""
        self._native.pause()

    def resume(self) -> None:
        """Ends a pause."""
        self._native.resume()

    def single_step(self) -> None:
        """Lets the writer make one more step, and then pauses it."""
        self._native.single_step()

    @property
    def is_paused(self) -> bool:
        """Whether a reader has paused the writer, as far as this one has heard."""
        return self._native.is_paused()

    @property
    def received_bytes(self) -> int:
        """The array bytes that this rank has received so far."""
        return self._native.received_bytes()

    def stop(self) -> None:
        """Makes a call that waits raise `Stopped`, and each later `next` too. Any thread may call it."""
        self._native.stop()

    def close(self) -> None:
        """Releases the last step, and leaves. Another thread's call is stopped first."""
        if self._has_unseen_step():
            self._native.abort()
        else:
            self._native.close()

    def abort(self) -> None:
        """Leaves at once, and does not release the last step. The job's other ranks get `PeerLost`."""
        self._native.abort()
