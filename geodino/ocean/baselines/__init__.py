"""Baseline forecasters for ocean currents."""
