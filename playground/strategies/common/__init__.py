"""What several strategies share. Each file one folder up is one strategy."""
