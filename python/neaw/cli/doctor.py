"""`neaw doctor`."""

import typer


def register(app: typer.Typer) -> None:
    app.command()(doctor)


def doctor() -> None:
    """Show versions, instruction sets and backends, and check each backend against the float64 reference."""
    from neaw_kernels import backends, diagnosis

    for name, fact in diagnosis.installation().items():
        print(f"{name + ':':18}{fact}")
    failed = False
    for backend, device in backends.available():
        try:
            diagnosis.check_backend(backend, device)
            verdict = "ok"
        except Exception as error:  # whatever is wrong with one backend, the others are still worth checking
            failed, verdict = True, f"FAILED: {type(error).__name__}: {error}"
        print(f"backend {backend} on {device}: {verdict}")
    raise typer.Exit(int(failed))
