"""The process entry point: its environment, its signals, and the mapping of errors to exit codes.

Until `main` installs its handlers, Ctrl-C prints a traceback, so every slow import here is lazy.
"""

import errno
import gc
import os
import signal
import sys
import warnings
from contextlib import suppress
lazy from types import FrameType
lazy from typing import NoReturn

lazy import click
lazy from click.shell_completion import shell_complete

from resample_cli.runtime.signals import STOP_SIGNALS
lazy from resample_cli.cli.root import root
lazy from resample_cli.cli.spelling import format_option
lazy from resample_cli.exceptions import ResampleError, UsageError
lazy from resample_cli.reporting.document import escape_control_characters
lazy from resample_cli.runtime.machine import get_address_space_limit

# We run one task per core, so the libraries inside a task must not start more threads.
THREAD_COUNT_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")
COMPLETION_VARIABLE = "_RESAMPLE_COMPLETE"
SIGNAL_STATUS_OFFSET = 128  # a shell reports a fatal signal as this plus its number
BROKEN_PIPE_STATUS = 141  # the same for SIGPIPE, which Windows lacks
GC_THRESHOLD = 200_000  # at the default, collections during imports cost a tenth of a small run
SIGNAL_RETRY_SECONDS = 0.01  # long enough for a finalizer to return
OUT_OF_MEMORY_MESSAGE = "Out of memory. Set --memory lower, so that more data spills to disk."
# The mode and access of the null device that replaces a closed stream. Standard output is opened
# read-only, so that a write fails instead of silently discarding data.
NULL_STREAM_MODES = {
    "stdin": ("r", os.O_RDONLY),
    "stdout": ("w", os.O_RDONLY),
    "stderr": ("w", os.O_WRONLY),
}


class SignalInterrupt(BaseException):
    """Raised by a stop signal. Unlike `KeyboardInterrupt`, Click does not catch it."""

    exit_status = 0  # set on the class by the first stop signal


def main() -> NoReturn:
    """Run the command in `sys.argv`, and end the process with its exit status."""
    try:
        _install_signal_handlers()
        _configure_libraries()
        _configure_streams()
        status = run_command(sys.argv[1:])
    except BrokenPipeError:
        status = BROKEN_PIPE_STATUS
    except BaseException:
        # An interrupted import may turn `SignalInterrupt` into another exception type.
        if not SignalInterrupt.exit_status:
            raise
        status = SignalInterrupt.exit_status
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):  # a closed one is None until it is configured
            stream.flush()
    if processes := sys.modules.get("resample_cli.runtime.processes"):
        processes.stop_workers()
    if "distributed" in sys.modules and not status:
        sys.exit(status)  # Dask's helper processes need a normal interpreter shutdown
    os._exit(status)  # skips freeing memory and joining threads, which only cost time now


def _configure_libraries() -> None:
    """Set up threads, allocation, garbage collection and warnings before the libraries load."""
    os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, "1"))
    if get_address_space_limit():  # Arrow's allocator would reserve a gigabyte of it at a time
        os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "32MiB")
    if any(argument.startswith("--memory") for argument in sys.argv):
        os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")  # half-used huge pages add about 50 MB
    gc.set_threshold(GC_THRESHOLD)
    warnings.simplefilter("ignore")  # those of libraries; ours go into the report
    os.environ["PYTHONWARNINGS"] = "ignore"  # the same in worker processes


def _configure_streams() -> None:
    """Replace each closed standard stream, and escape characters that cannot be encoded."""
    for name, (mode, access) in NULL_STREAM_MODES.items():
        if getattr(sys, name) is None:  # closed, as by 2>&-
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode))
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")


def run_command(arguments: list[str]) -> int:
    """Run the command line `arguments` in this process, and return its exit status.

    An error that the user can fix is printed as one line. Any other exception propagates.
    """
    try:
        if instruction := os.environ.get(COMPLETION_VARIABLE):
            return shell_complete(root, {}, "resample", COMPLETION_VARIABLE, instruction)
        with root.make_context("resample", arguments) as context:
            root.invoke(context)
        return 0
    except click.exceptions.Exit as exit_request:
        return exit_request.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return UsageError.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "resample"
        message = f"{error.format_message()} See '{command} --help'."
        return _report_error(message, UsageError.exit_code)
    except ResampleError as error:
        return _report_error(error.message.render(format_option), error.exit_code)
    except MemoryError:
        return _report_error(OUT_OF_MEMORY_MESSAGE)
    except RuntimeError as error:
        if "can't start new thread" not in str(error):
            raise
        return _report_error("Out of memory or of threads. Set --jobs and --memory lower.")
    except BrokenPipeError:  # an OSError too, but `main` exits silently for it
        raise
    except OSError as error:
        if error.errno == errno.ENOMEM:
            return _report_error(OUT_OF_MEMORY_MESSAGE)
        return _report_error(f"{error.filename or 'Input or output'}: {error.strerror or error}.")


def _report_error(message: str, exit_status: int = 1) -> int:
    """Print `message` to standard error if that is writable, and return `exit_status`."""
    with suppress(OSError):
        print(f"Error: {escape_control_characters(message)}", file=sys.stderr)
    return exit_status


def _install_signal_handlers() -> None:
    """Handle SIGINT, and each other stop signal that the parent (such as nohup) does not ignore."""
    sys.unraisablehook = _retry_dropped_interrupt
    for signal_number in STOP_SIGNALS:
        if signal_number == signal.SIGINT or signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _handle_stop_signal)


def _handle_stop_signal(signal_number: int, frame: FrameType | None) -> None:
    """Record the exit status for `signal_number`, and raise `SignalInterrupt` to unwind the run."""
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, signal.SIG_IGN)  # so that the cleanup can finish
    sys.excepthook = lambda *_: None  # an extension module prints what interrupts its import
    if not SignalInterrupt.exit_status:
        SignalInterrupt.exit_status = SIGNAL_STATUS_OFFSET + signal_number
    raise SignalInterrupt


def _retry_dropped_interrupt(unraisable: sys.UnraisableHookArgs) -> None:
    """Raise `SignalInterrupt` again from a timer, if it is the `unraisable` exception.

    Python drops an exception that is raised inside a finalizer, and every import runs one.
    """
    if unraisable.exc_type is SignalInterrupt and hasattr(signal, "setitimer"):
        signal.signal(signal.SIGALRM, _handle_stop_signal)
        signal.setitimer(signal.ITIMER_REAL, SIGNAL_RETRY_SECONDS)
    elif not SignalInterrupt.exit_status:
        sys.__unraisablehook__(unraisable)
