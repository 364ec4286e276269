// The CUDA C that is written by hand, as strings.
.macro text name, file
    .globl \name
    .hidden \name
\name:
    .incbin "\file"
    .byte 0
.endm

.section .rodata
text cuda_prelude, "compiler/cuda/prelude.cu"
text cuda_text_draw, "compiler/cuda/library/draw.cu"
text cuda_text_sort, "compiler/cuda/library/sort.cu"

.section .note.GNU-stack, "", %progbits
