"""What every layer may use: the backends, threads, warnings and optional imports."""
