"""OpenTelemetry traces: the wire formats, the conventions that agents write in, and our own export."""
