"""Cuesta (2017), on supervised time-delay estimation: its database, estimators, networks and comparisons."""
