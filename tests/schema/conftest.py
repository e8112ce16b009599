"""Fixtures that run one job through both the command and Python."""

import pytest
from target_tables import format_options

from resample_cli import ResampleError, resample


@pytest.fixture(params=["command", "python"])
def run_report(request, report):
    """Return a function that splits a frame without a sampler, and returns the report."""

    def run_job(frame, **options):
        if request.param == "python":
            return resample(frame, "y", "none", **options).report
        frame.to_csv("in.csv", index=False)
        return report(f"none in.csv -t y -o out.csv {format_options(options)}")

    return run_job


@pytest.fixture(params=["command", "python"])
def run_error(request, refusal):
    """Return a function that runs a job that must fail, and returns its error message."""

    def run_job(frame, status=1, **options):
        if request.param == "command":
            frame.to_csv("in.csv", index=False)
            return refusal(f"none in.csv -t y -o out.csv {format_options(options)}", status)
        with pytest.raises(ResampleError) as error:
            resample(frame, "y", "none", **options)
        return str(error.value)

    return run_job
