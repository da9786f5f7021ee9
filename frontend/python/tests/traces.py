"""Watches `jit` from outside, since a counter within a traced function would count every call."""

from unittest import mock

import fusewire as fw
from fusewire._jit import cache


def counting(function, *, refusals=None):
    """The jitted function, and a list with an item for each trace. None may be refused, unless a list takes why."""
    jitted, traces, trace = fw.jit(function), [], cache.trace

    def counted(*arguments):
        traced = trace(*arguments)
        traces.append(1)
        if traced.refusal:
            assert refusals is not None, traced.refusal
            refusals.append(traced.refusal)
        return traced

    def call(*args, **kwargs):
        with mock.patch.object(cache, "trace", counted):
            return jitted(*args, **kwargs)

    return call, traces
