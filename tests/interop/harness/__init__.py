"""Starts Howdah, Apache's servers and the stock clients, for the interop tests and the benchmark."""

from pathlib import Path

INTEROP = Path(__file__).resolve().parents[1]
PROJECT = INTEROP.parents[1]
