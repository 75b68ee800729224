"""Parsers that several packages share."""
