"""The `neaw` command.

Each public module here adds its commands through `register(app)`, and imports torch only inside them, so that
`neaw --help` is instant.
"""

import atexit
import gc
import importlib
import pkgutil
import sys

import typer


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Learning without backpropagation, on fused kernels.")(lambda: None)
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"{__name__}.{module.name}").register(app)
    return app


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # it would report its frozen objects as leaks
        gc.freeze()


def main() -> None:
    # Searching torch's many lasting objects for cycles, during its import and again at exit, slows a short run.
    gc.set_threshold(20_000)
    atexit.register(_skip_last_collection)
    try:
        build_app()(prog_name="neaw")
    except (ValueError, OSError, ModuleNotFoundError) as error:
        # The library reports bad input with these, in messages written for the user.
        sys.exit(f"error: {error}")
