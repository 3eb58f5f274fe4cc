"""The exceptions. The native module finds them here by their names."""


class Error(Exception):
    """The base of all of Slabwire's errors. The text names the value at fault and the remedy."""


class ConfigError(Error):
    """The coupling file or a setting is missing or wrong."""


class InvalidArgument(Error, ValueError):
    """An argument is wrong. The call had no effect."""


class UsageError(Error):
    """A call was made out of order, or in a forked child."""


class Stopped(UsageError):
    """Another thread has stopped or closed the reader, the writer or the group."""


class UnknownVariable(Error, KeyError):
    """The step has no such variable, or the reader had not subscribed to it."""

    def __str__(self) -> str:
        # KeyError would put the text in quotes.
        return Error.__str__(self)


class Timeout(Error, TimeoutError):
    """Nothing was consumed, and the call can be made again."""


class TooLarge(Error):
    """It could not fit `memory` even if nothing else were held."""


class Full(Error):
    """`memory` is full of kept steps, and `when_full` is "error"."""


class StepGone(Error):
    """The writer no longer holds the step that `get` needs."""


class StepVoid(Error):
    """The writer's ranks disagreed about this step. The reader can go on to the next."""


class Overrun(Error):
    """A reader with the policy "all" has fallen too far behind, and gets no more steps."""


class PeerLost(Error):
    """A rank died, aborted or fell silent, which ends its job's run; or a message needs one that has closed."""

    job: str
    rank: int
    #: It is None if the error comes from a group.
    step: int | None


class Undelivered(Error):
    """The writer closed before its readers had its last steps."""


class Duplicate(Error):
    """Another live job has this one's name."""


class Refused(Error):
    """The other side has another secret, or no protocol version in common with this one."""


class NetworkError(Error):
    """A socket could not be opened, or a peer could not be reached."""


class SpoolError(Error):
    """The spool is full, damaged or cannot be written."""


class Mismatch(Error):
    """What was sent does not fit what was asked for: it is too long, or has another type or other fields."""
