"""Raises what a signal handler would, at a chosen one of the places where Python may run a handler."""

import dis
import sys


class AlarmError(Exception):
    """Not every handler raises a KeyboardInterrupt."""


def interrupted(place, kind, function):
    """Whether `function` got as far as that place. If so, the exception must have come out of it unchanged."""
    left, previous = place, {}

    def trace(frame, event, _):
        nonlocal left
        frame.f_trace_opcodes = True
        is_due = event == "call"
        if event == "opcode":
            is_due = previous.get(frame, "").startswith(("CALL", "JUMP_BACKWARD"))
            previous[frame] = dis.opname[frame.f_code.co_code[frame.f_lasti]]
        # Python itself drops what a generator raises as it is thrown away.
        if is_due and frame.f_code.co_name != "<genexpr>" and (left := left - 1) == -1:
            raise kind
        return trace

    sys.settrace(trace)
    try:
        function()
    except kind:
        return True
    finally:
        sys.settrace(None)
    assert left >= 0, f"the interrupt at place {place} was lost"
    return False
