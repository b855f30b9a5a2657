"""Output of NIST's Fire Dynamics Simulator, as Datasets."""

from geodino.fields.fds.case import open_fds

__all__ = ["open_fds"]
