# SPDX-License-Identifier: LGPL-2.1-or-later
"""gst-daqiri's pipelines, with frames that NumPy, CuPy and PyTorch take without a copy."""

from ._data import Frame, Packet, Retune
from ._library import Error
from ._pipeline import Pipeline

__all__ = ["Error", "Frame", "Packet", "Pipeline", "Retune"]
