"""Arguments as users hold them, read into what the kernels take."""
