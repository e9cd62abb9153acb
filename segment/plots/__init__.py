"""Figures and windows. Only this package imports matplotlib."""
