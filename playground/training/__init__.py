"""Learning from runs. Only `neural` needs the extra, and only a worker process imports it."""
