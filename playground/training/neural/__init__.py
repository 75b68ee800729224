"""What needs PyTorch. Imported by the worker process alone."""
