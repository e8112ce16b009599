"""Prints the best time, in seconds, of repeated Python calls, as a grid search would make them.

Usage: in_python.py ours|pandas[+intelex] INTERFACE SAMPLER INPUT TARGET

INTERFACE is one of:
  frame      `resample` on a DataFrame
  estimator  `Sampler.fit_resample` on a DataFrame
  array      `Sampler.fit_resample` on a NumPy array
  forest     a single random forest fit: ours on the sampler's output, the peer's on all rows

Both environments run this script, so each library is imported only where it is used.
"""

import sys
import timeit
from functools import partial

import numpy as np
import pandas as pd
import peer
from peer_frames import PandasBackend
from peer_samplers import build_sampler_steps

REPEAT_COUNT = 5


def resample_with_ours(sampler_name, X, y):
    """Return `X` and `y` resampled by our `Sampler` for `sampler_name`."""
    import resample_cli

    return resample_cli.Sampler(sampler_name).fit_resample(X, y)


def resample_with_peer(sampler_name, X, y):
    """Return `X` and `y`, standardized and then resampled by the peer's `sampler_name`."""
    from sklearn.preprocessing import StandardScaler

    X = StandardScaler().fit_transform(X)
    for step in build_sampler_steps(sampler_name):
        X, y = step.fit_resample(X, y)
    return X, y


def resample_frame(frame, target, sampler_name, is_ours):
    """Split `frame` by `target` and apply `sampler_name`: ours if `is_ours`, else the peer's."""
    if not is_ours:
        return peer.split_and_resample(PandasBackend(), frame, target, sampler_name)
    import resample_cli

    return resample_cli.resample(frame, target, sampler_name)


def fit_forest(sampler_name, X, y, is_ours):
    """Return a random forest fitted on `X` and `y`, after our `sampler_name` if `is_ours`."""
    if is_ours:
        X, y = resample_with_ours(sampler_name, X, y)
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(n_jobs=-1, random_state=0).fit(X, y)


def build_timed_call(interface, sampler_name, frame, target, is_ours):
    """Return a function without arguments that runs `sampler_name` through `interface`.

    `frame` is separated into features and `target` here, so that this is not timed. `is_ours`
    chooses between our implementation and the peer's.
    """
    if interface == "frame":
        return partial(resample_frame, frame, target, sampler_name, is_ours)
    X = frame.drop(columns=target)
    y = frame[target]
    if interface == "forest":
        return partial(fit_forest, sampler_name, X, y, is_ours)
    if interface == "array":
        X = np.ascontiguousarray(X)
        y = y.to_numpy()
    return partial(resample_with_ours if is_ours else resample_with_peer, sampler_name, X, y)


def main(implementation, interface, sampler_name, input_path, target):
    """Time the call that the command-line arguments describe, and print its best time."""
    if implementation.endswith(peer.INTELEX_SUFFIX):
        peer.enable_intelex()
    frame = pd.read_parquet(input_path)
    call = build_timed_call(interface, sampler_name, frame, target, implementation == "ours")
    repeat_count = 1 if interface == "forest" else REPEAT_COUNT
    print(min(timeit.repeat(call, number=1, repeat=repeat_count)))


if __name__ == "__main__":
    main(*sys.argv[1:])
