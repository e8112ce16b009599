"""Helpers that the tests of `compare` share."""


def index_results(report):
    """Return the results in the `report` of `compare`, by sampler name."""
    return {result["sampler"]: result for result in report["results"]}
