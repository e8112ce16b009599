"""What a task inherits from its execution context, and how its warnings reach the run."""

import time
from functools import partial

import pytest

from resample_cli.runtime.context import get_context, open_context
from resample_cli.runtime.warnings import issue_warning


def test_tasks_inherit_the_limits_and_run_nested_tasks_serially():
    def read_limits(_):
        context = get_context()
        nested_budgets = list(context.map(lambda _: get_context().budget.total_bytes, range(3)))
        return context.thread_count, context.max_output_rows, nested_budgets

    with open_context(jobs=2, memory=123_456) as context:
        context.max_output_rows = 77
        assert list(context.map(read_limits, range(4))) == [(1, 77, [123_456] * 3)] * 4


def test_warnings_are_collected_once_each_in_task_order():
    def issue_nested_warnings(task_index):
        time.sleep(0.02 * (3 - task_index))  # later tasks finish first
        messages = [f"task {task_index}", "shared"]
        list(get_context().map(partial(issue_warning, "fallback"), messages))

    with open_context(jobs=4) as context:
        list(context.map_kernel(issue_nested_warnings, range(3)))
        context.call_in_thread(lambda: issue_warning("fallback", "last"))
    messages = [str(warning.message) for warning in context.warnings]
    assert messages == ["task 0", "shared", "task 1", "task 2", "last"]


def test_default_context_is_serial():
    context = get_context()
    assert context.thread_count == 1
    assert list(context.map(abs, [-1, 2])) == [1, 2]


def test_warning_outside_a_run_is_a_user_warning():
    with pytest.warns(UserWarning, match=r"simpler \[fallback\]"):
        issue_warning("fallback", "simpler")
