"""One self-contained HTML page about a finished run."""

from neaw.report.page import write_report

__all__ = ["write_report"]
