"""Data sets, training, calibration, evaluation and export: the `facesieve-train` command."""
