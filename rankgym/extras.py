"""Optional dependencies."""

from importlib.util import find_spec


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise ImportError(
            f'this needs {module}; in your copy of rankgym, run: pip install ".[{extra}]"'
        )
