"""Colours, pictures, figures and windows. Only this package imports matplotlib."""
