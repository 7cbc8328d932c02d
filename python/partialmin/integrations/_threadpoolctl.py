"""Lets threadpoolctl see and limit the thread pool. The package imports this as it loads."""

import threadpoolctl

from .._base._threads import set_num_threads, thread_count
from .._version import __version__


class PartialminController(threadpoolctl.LibController):
    """A limit holds for the whole process, as OpenBLAS's does."""

    user_api = internal_api = "partialmin"
    filename_prefixes = ("_partialmin",)

    def get_num_threads(self) -> int:
        return thread_count()

    def set_num_threads(self, num_threads: int) -> None:
        set_num_threads(num_threads)

    def get_version(self) -> str:
        return __version__


threadpoolctl.register(PartialminController)
