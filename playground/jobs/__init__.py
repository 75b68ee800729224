"""Background work: threads, worker processes, and the lifecycle that long jobs share."""
