/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Makes the file at @path the bytes from @name to @name_end. */
#define DQ_EMBED(name, path)                                                                       \
  __asm__(".pushsection .rodata\n.balign 16\n" #name ": .incbin \"" path "\"\n" #name              \
          "_end:\n.popsection\n");                                                                 \
  extern const char name[] __attribute__((visibility("hidden"))), /* NOLINT */                     \
      name##_end[] __attribute__((visibility("hidden")))
