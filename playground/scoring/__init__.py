"""Finds the answer in a reply, and decides whether it is the expected one."""
