"""The estimators of Cuesta's thesis (2017) on supervised time-delay estimation, other than the GCC family."""
