"""The command line: arguments, progress and messages around the public functions."""
