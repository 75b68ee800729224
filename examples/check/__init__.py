"""Runs each example for real, against a scripted model, and checks the runs that it makes."""
