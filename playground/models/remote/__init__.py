"""What every model behind a server shares: addresses and keys, HTTP, faults and retries, and usage."""
