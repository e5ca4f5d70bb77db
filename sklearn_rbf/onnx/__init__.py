"""Fitted models as ONNX graphs. Importing this also registers them with skl2onnx, if installed."""

from importlib.util import find_spec

if find_spec("onnx") is None:
    raise ImportError("sklearn_rbf.onnx needs onnx. Install it with: pip install onnx skl2onnx")

from sklearn_rbf.onnx._export import to_onnx

if find_spec("skl2onnx") is not None:
    from sklearn_rbf.onnx import _converters  # noqa: F401

__all__ = ["to_onnx"]
