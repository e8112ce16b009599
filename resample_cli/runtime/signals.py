"""The signals that stop a run. Windows has no SIGHUP."""

import signal

STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
