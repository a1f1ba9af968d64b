"""usage: gige-camera.py PIXEL-FORMAT PORT

Makes Aravis's fake camera on 127.0.0.1 send a few images of 128 x 96 pixels to PORT. It passes the
stream on to Aravis's own receiver too, and saves each image that this gets as BLOCK-ID.image.
"""

import socket
import sys
import time
from pathlib import Path

import gi

gi.require_version("Aravis", "0.8")
from gi.repository import Aravis, Gio, GLib  # noqa: E402

STREAM_PORT, STREAM_ADDRESS = 0xD00, 0xD18
IMAGES = 5


def connect():
    """The camera may still be starting."""
    loopback = Gio.InetAddress.new_from_string("127.0.0.1")
    for _ in range(20):
        try:
            return Aravis.GvDevice.new(loopback, loopback)
        except GLib.Error:
            time.sleep(0.1)
    sys.exit("The fake camera does not answer.")


def main(pixel_format, port):
    device = connect()
    device.set_stream_options(Aravis.GvStreamOption.PACKET_SOCKET_DISABLED)
    device.set_packet_size_adjustment(Aravis.GvPacketSizeAdjustment.NEVER)
    device.set_string_feature_value("PixelFormat", pixel_format)
    device.set_integer_feature_value("Width", 128)
    device.set_integer_feature_value("Height", 96)
    device.set_packet_size(1400)
    stream = Aravis.Camera.new_with_device(device).create_stream(None, None)
    for _ in range(IMAGES):
        stream.push_buffer(
            Aravis.Buffer.new_allocate(device.get_integer_feature_value("PayloadSize"))
        )
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as relay:
        relay.bind(("127.0.0.1", 0))
        relay.settimeout(20)
        device.write_register(STREAM_ADDRESS, 0x7F000001)
        device.write_register(STREAM_PORT, relay.getsockname()[1])
        device.execute_command("AcquisitionStart")
        for _ in range(IMAGES):
            is_trailer = False
            while not is_trailer:
                packet = relay.recv(2000)
                is_trailer = packet[4] == 2
                for receiver in (int(port), stream.get_port()):
                    relay.sendto(packet, ("127.0.0.1", receiver))
        device.execute_command("AcquisitionStop")
    for _ in range(IMAGES):
        image = stream.timeout_pop_buffer(20_000_000)
        assert image.get_status() == Aravis.BufferStatus.SUCCESS
        Path(f"{image.get_frame_id()}.image").write_bytes(image.get_data())


main(*sys.argv[1:])
