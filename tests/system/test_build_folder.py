"""A program can be built against the build folder, without installing anything."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from launch import BUILD, PATIENCE, ROOT

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.unsanitized]

FILE = BUILD / "meson-uninstalled/gstreamer-daqiri-1.0-uninstalled.pc"
PROGRAM = """#include <gst/daqiri/daqiri.h>
#include <gst/daqiri/rdma-device.h>
int main(void) {
  gst_init(NULL, NULL);
  return gst_daqiri_pipeline_load("setup.pipeline", NULL, NULL, NULL) == NULL;
}
"""


@pytest.mark.skipif(not FILE.exists(), reason=f"{FILE} is absent")
def test_pkg_config_gives_all_flags():
    """The two folders are set anew, because the build may be from another machine."""
    Path("app.c").write_text(PROGRAM)
    Path("setup.pipeline").write_text("fakesrc ! fakesink")
    text = FILE.read_text()
    for name, folder in ("prefix", BUILD), ("srcdir", ROOT):
        text = re.sub(f"(?m)^{name}=.*", f"{name}={folder}", text)
    Path(FILE.name).write_text(text)
    command = "cc app.c $LDFLAGS $(pkg-config --cflags --libs gstreamer-daqiri-1.0) && ./a.out"
    env = os.environ | {"PKG_CONFIG_PATH": f".:{os.environ.get('PKG_CONFIG_PATH', '')}"}
    subprocess.run(command, shell=True, env=env, check=True, timeout=PATIENCE)
