"""Counts the work that pure code does, so that a test can hold a bound without a clock."""

import gc
import sys


def lines_run(function, *arguments):
    """How many lines of Python the call executes. Unlike a count of calls, it sees bare loops."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += event == "line"
        return trace

    previous = sys.gettrace()
    gc.disable()  # or the finalizers of other tests' garbage would count
    sys.settrace(trace)
    try:
        function(*arguments)
    finally:
        sys.settrace(previous)
        gc.enable()
    return count
