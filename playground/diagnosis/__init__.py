"""Finds out why a run failed: by rules, by a model's opinion, or by rerunning it from each step."""
