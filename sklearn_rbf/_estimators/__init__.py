"""The scikit-learn shells: validate, call one training routine, store."""
