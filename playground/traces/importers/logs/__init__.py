"""Readers of coding agents' session logs.

A log holds each message once, so a reader tells a `Session` what happened, in order, and no prompt is ever
built whole. That keeps the work linear in the length of the log.
"""
