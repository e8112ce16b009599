"""One independent random stream per purpose, so that no use of the seed disturbs another."""

from enum import IntEnum

from numpy.random import Generator, default_rng


class RandomStream(IntEnum):
    """The purposes that each have a stream. The values are part of every seeded result."""

    SPLIT = 0
    SAMPLER = 1
    SHUFFLE = 2
    FOLDS = 3
    TIES = 4
    INTERVALS = 5


def create_rng(
    seed: int, purpose: RandomStream, stream_index: int = 0, *stream_key: int
) -> Generator:
    """Return the generator of `seed` for `purpose`. Each `stream_index` and `stream_key` is
    another.
    """
    return default_rng([int(purpose), stream_index, seed, *stream_key])
