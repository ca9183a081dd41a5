"""Resumable sweeps, and the papers' tables and figures built on them. See docs/reproduce.md."""
