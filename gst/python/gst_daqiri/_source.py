"""What a pipeline remembers of each appsrc."""

import time
from typing import Any

from ._data import Frame
from ._library import Gst

_BURSTS = Gst.Caps.from_string("application/x-daqiri-burst")


class Source:
    def __init__(self, element: Any) -> None:
        self.element = element
        self._given_caps = element.props.caps  # By the application.
        self._own_caps: Any = None  # The last that this module set.
        self._count = 0
        self._last_turn: int | None = None
        # A stream that can seek is the application's own business.
        if int(element.props.stream_type) == 0:
            element.props.format = Gst.Format.TIME
        if not self._given_caps and self._ask_downstream().can_intersect(_BURSTS):
            element.props.caps = self._own_caps = _BURSTS

    def _ask_downstream(self) -> Any:
        return self.element.get_static_pad("src").peer_query_caps()

    def _find_given_caps(self) -> Any:
        caps = self.element.props.caps
        if caps and not (self._own_caps and caps.is_equal(self._own_caps)):
            self._given_caps = caps
        return self._given_caps

    def wrap_burst(self, burst: Any) -> Any:
        self._own_caps = self._find_given_caps() or _BURSTS
        return Gst.Sample.new(burst, self._own_caps, None, None)

    def place_frame(self, frame: Any, model: Frame | None) -> None:
        """Numbers a frame that has no model, and marks a break where models were left out."""
        if model is None:
            frame.set_index(self._count)
            frame.set_discont(self._count == 0)
            frame.set_time(time.time_ns())
        elif model._turn == self._last_turn:
            frame.set_discont(False)
        elif self._last_turn is None or model._turn != self._last_turn + 1:
            frame.set_discont(True)

    def wrap_frame(self, frame: Any, model: Frame | None) -> Any:
        sample = frame.to_sample(self._find_given_caps() or self._ask_downstream())
        self._own_caps = sample.get_caps()
        self._count += 1
        self._last_turn = model._turn if model else None
        return sample
