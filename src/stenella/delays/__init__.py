"""Delays between hydrophones: the default estimator, its rivals, and the registry that names them."""
