"""The daily job's only source of the current time."""

from datetime import UTC, date, datetime


def get_current_time() -> datetime:
    """Return the time in UTC, in whole seconds."""
    return datetime.now(UTC).replace(microsecond=0)


def get_current_date() -> date:
    """Return the date in UTC."""
    return get_current_time().date()
