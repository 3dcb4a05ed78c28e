"""What is worked out from a results folder: presence, levels, recall, call types, species and transects."""
