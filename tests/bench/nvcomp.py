"""nvCOMP 6's bitshuffle with LZ4, which our kernels are compared with."""

import ctypes

import numpy
from measure import Absent
from processing_rows import repeat

BLOCK, LONGEST_BLOCK = 8192, 8320
U16, LSB_FIRST = 3, 2


class Options(ctypes.Structure):
    _fields_ = ("type", ctypes.c_int), ("shuffle", ctypes.c_int), ("rest", ctypes.c_char * 56)


def words(*values):
    return map(ctypes.c_size_t, values)


class Compressor:
    """Compresses a stack of u16 images in one call. It leaves each block in a slot of its own."""

    def __init__(self, torch, images):
        try:
            self.library = ctypes.CDLL("libnvcomp.so.6")
        except OSError as error:
            raise Absent("it needs libnvcomp.so.6") from error
        self.torch, self.images, self.options = torch, images, Options(U16, LSB_FIRST)
        count, size = images.nbytes // BLOCK, ctypes.c_size_t()
        assert not self.library.nvcompBatchedLZ4CompressGetTempSize(
            *words(count, BLOCK), self.options, ctypes.byref(size), *words(images.nbytes), None
        )
        self.scratch = torch.empty(size.value, dtype=torch.uint8, device="cuda")
        self.input = torch.from_numpy(images.view("u1")).cuda()
        self.slots = torch.empty(count, LONGEST_BLOCK, dtype=torch.uint8, device="cuda")
        numbers = torch.arange(count, device="cuda")
        self.sources = self.input.data_ptr() + numbers * BLOCK
        self.targets = self.slots.data_ptr() + numbers * LONGEST_BLOCK
        self.sizes, self.lengths = torch.full_like(numbers, BLOCK), torch.zeros_like(numbers)

    def launch(self, _):
        assert not self.library.nvcompBatchedLZ4CompressAsync(
            *words(self.sources.data_ptr(), self.sizes.data_ptr(), BLOCK, len(self.sizes)),
            *words(self.scratch.data_ptr(), len(self.scratch)),
            *words(self.targets.data_ptr(), self.lengths.data_ptr()),
            self.options,
            None,
            None,
        )
        self.torch.cuda.synchronize()

    def measure(self):
        """In bytes a second."""
        return repeat(self.launch, [None]) * self.images.nbytes

    def last_image(self):
        """Its blocks as they lie in a chunk, each after its length."""
        count = self.images[-1].nbytes // BLOCK
        pairs = zip(self.slots[-count:].cpu().numpy(), self.lengths[-count:].tolist(), strict=True)
        blocks = (length.to_bytes(4, "big") + slot[:length].tobytes() for slot, length in pairs)
        return numpy.frombuffer(b"".join(blocks), "u1")
