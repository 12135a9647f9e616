"""The suites, and the names of their tasks. A released suite never changes."""

LATEST = "core-v1"
SUITES = {
    "core-v1": (
        *("signal", "wide", "peers", "late", "scarce"),
        *("adapt", "patience", "two-speeds", "memory", "tails"),
    )
}
