"""The results folder: its tables, how they are committed, and how they are read back."""
