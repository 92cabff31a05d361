"""Reproduces the thesis's tables with the library: python -m tools.thesis"""
