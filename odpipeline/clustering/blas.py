"""Our matrix products are small, so threads in the linear algebra only wait for each other on a busy machine."""

from collections.abc import Callable
from functools import wraps

from threadpoolctl import threadpool_limits


def on_one_thread[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(function)
    def limited(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        with threadpool_limits(limits=1, user_api="blas"):
            return function(*arguments, **named)

    return limited
