"""One module for each outside library. Each is an optional extra, and is imported on demand."""
