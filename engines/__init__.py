"""Detectors and classifiers, the bundles that hold their weights, and the runtime that runs them."""
