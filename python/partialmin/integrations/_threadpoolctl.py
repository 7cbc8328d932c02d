"""Lets threadpoolctl see and limit the thread pool. The package imports this as it loads."""

# Before version 3.2 there is no `register`, and the package then does without this module.
from threadpoolctl import LibController, register

from .._base._threads import MOST_THREADS, set_num_threads, thread_count
from .._version import __version__


class PartialminController(LibController):
    """A limit holds for the whole process, as OpenBLAS's does."""

    user_api = internal_api = "partialmin"
    filename_prefixes = ("_partialmin",)

    def get_num_threads(self) -> int:
        return thread_count()

    def set_num_threads(self, num_threads: int) -> None:
        # A limit goes to every library at once, and one such as -1 is meant for the others.
        if 1 <= num_threads <= MOST_THREADS:
            set_num_threads(int(num_threads))

    def get_version(self) -> str:
        return __version__


register(PartialminController)
