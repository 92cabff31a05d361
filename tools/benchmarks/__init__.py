"""Measurements that the docs report. Run each as `python -m tools.benchmarks.NAME`."""
