"""Learners, calibration and evaluation. Only this package imports scikit-learn."""
