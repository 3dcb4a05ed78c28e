"""The package's own error and warning."""


class StenellaError(ValueError):
    """Input that cannot be used. The message names the cause and the remedy; commands exit with status 2."""


class StenellaWarning(UserWarning):
    """Part of the input is missing, and the rest was used. Commands print the message and exit with status 1."""


def install_hint(extra: str) -> str:
    """How to add one of the extras, in words that hold in any shell."""
    return f'pip install ".[{extra}]" in the folder that stenella was installed from'
