"""Whole methods, one a file or folder: each takes rows, a request and a job, and gives a fit."""
