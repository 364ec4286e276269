// What tdc puts into the things that it makes. It carries them, so that it works from anywhere.
.macro embed name, file
    .globl \name, \name\()_end
    .hidden \name, \name\()_end
\name:
    .incbin "\file"
\name\()_end:
.endm

.section .rodata
embed embedded_header, "runtime/include/td/runtime.h"
embed embedded_runtime, "runtime.o"
embed embedded_launcher, "launcher.o"

.section .note.GNU-stack, "", %progbits
