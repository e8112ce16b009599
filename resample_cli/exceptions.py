"""The errors that a user can fix, each with the exit status of the command."""

from resample_cli.messages import Message, Parameter


class ResampleError(ValueError):
    """An error that the user can fix. Its message names the cause and the fix.

    `parameters` lists the parameters that the message names, each with its `name` and `value`.
    """

    exit_code = 1

    def __init__(self, message: object = "") -> None:
        self.message = Message.from_text(t"{message}")
        super().__init__(str(self.message))

    @property
    def parameters(self) -> list[Parameter]:
        return self.message.parameters


class DataError(ResampleError):
    """The data, or a file, does not allow the requested operation."""


class UsageError(ResampleError):
    """The request is invalid, whatever the data holds."""

    exit_code = 2


class RequirementError(ResampleError):
    """A model misses a required metric. Its report has been written."""

    exit_code = 3
