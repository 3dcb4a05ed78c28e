"""The package's own error."""


class StenellaError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy; commands exit with status 2."""
