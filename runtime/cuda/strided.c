// Packs and unpacks a GPU's strided tensors. The kernel is PTX, since the runtime has no compiler.
#include "runtime/cuda/image.h"
#include "runtime/cuda/internal.h"

#include <string.h>

// A thread takes every element whose dense position is its own, modulo the grid's size. `axes` has
// a size and a stride in bytes for each axis, the last first, and ends in a size of 0.
#define MOVE(bytes, type)                                                                          \
    "  setp.eq.u64 %p, %width, " #bytes ";\n"                                                      \
    "  @%p ld.global." #type " %bits, [%from];\n"                                                  \
    "  @%p st.global." #type " [%to], %bits;\n"
#define STRIDED_PTX                                                                                \
    ".version 7.0\n.target sm_50\n.address_size 64\n"                                              \
    ".visible .entry strided(.param .u64 dense, .param .u64 spread, .param .u64 count,\n"          \
    "    .param .u64 width, .param .u64 packs, .param .align 8 .b8 axes[272]) {\n"                 \
    "  .reg .pred %p, %packs;\n"                                                                   \
    "  .reg .u32 %block, %blocks, %thread, %threads;\n"                                            \
    "  .reg .u64 %at, %step, %count, %width, %rest, %next, %axis, %size, %stride, %dense,\n"       \
    "      %spread, %from, %to, %bits;\n"                                                          \
    "  mov.u32 %block, %ctaid.x; mov.u32 %blocks, %nctaid.x;\n"                                    \
    "  mov.u32 %thread, %tid.x; mov.u32 %threads, %ntid.x;\n"                                      \
    "  cvt.u64.u32 %at, %thread; mad.wide.u32 %at, %block, %threads, %at;\n"                       \
    "  mul.wide.u32 %step, %blocks, %threads;\n"                                                   \
    "  ld.param.u64 %count, [count]; ld.param.u64 %width, [width];\n"                              \
    "  ld.param.u64 %bits, [packs]; setp.ne.u64 %packs, %bits, 0;\n"                               \
    "ELEMENT:\n"                                                                                   \
    "  setp.ge.u64 %p, %at, %count; @%p ret;\n"                                                    \
    "  ld.param.u64 %dense, [dense]; mad.lo.u64 %dense, %at, %width, %dense;\n"                    \
    "  ld.param.u64 %spread, [spread]; mov.u64 %rest, %at; mov.u64 %axis, axes;\n"                 \
    "AXIS:\n"                                                                                      \
    "  ld.param.u64 %size, [%axis]; ld.param.u64 %stride, [%axis+8];\n"                            \
    "  setp.eq.u64 %p, %size, 0; @%p bra FOUND;\n"                                                 \
    "  div.u64 %next, %rest, %size; mul.lo.u64 %size, %size, %next;\n"                             \
    "  sub.u64 %rest, %rest, %size; mad.lo.u64 %spread, %rest, %stride, %spread;\n"                \
    "  mov.u64 %rest, %next; add.u64 %axis, %axis, 16; bra AXIS;\n"                                \
    "FOUND:\n"                                                                                     \
    "  selp.u64 %from, %spread, %dense, %packs; selp.u64 %to, %dense, %spread, %packs;\n"          \
    "  cvta.to.global.u64 %from, %from; cvta.to.global.u64 %to, %to;\n" MOVE(1, u8) MOVE(2, u16)   \
        MOVE(4, u32) MOVE(8, u64) "  add.u64 %at, %at, %step; bra ELEMENT;\n"                      \
                                  "}\n"

// A GpuImage, with its one code.
typedef struct {
    uint8_t digest[32];
    int32_t kernel_count, code_count;
    GpuCode code;
    char text[sizeof STRIDED_PTX];
} OwnImage;
_Static_assert(offsetof(OwnImage, code) == offsetof(GpuImage, codes), "it must pass for one");

static const OwnImage image = {.code_count = 1,
                               .code = {50, true, offsetof(OwnImage, text), sizeof STRIDED_PTX},
                               .text = STRIDED_PTX};

bool td_gpu_copy_strided(const GpuStridedCopy *copy) {
    enum { THREADS = 256, MOST_BLOCKS = 1 << 16 };
    int64_t axes[MAX_RANK + 1][2] = {0}, count = 1, width = copy->element_bytes,
                            packs = copy->packs;
    _Static_assert(sizeof axes == 272, "as the kernel declares it");
    for (int axis = copy->rank - 1, kept = 0; axis >= 0; axis--) {
        count *= copy->sizes[axis];
        if (copy->sizes[axis] == 1) continue;
        axes[kept][0] = copy->sizes[axis];
        axes[kept++][1] = copy->strides[axis] * width;
    }
    uint64_t dense = td_gpu_pointer(copy->dense), spread = td_gpu_pointer(copy->strided);
    int64_t blocks = (count + THREADS - 1) / THREADS;
    GpuKernelCall call = {.owner = &image,
                          .image = (const GpuImage *)&image,
                          .name = "strided",
                          .blocks = blocks < MOST_BLOCKS ? blocks : MOST_BLOCKS,
                          .threads = THREADS,
                          .parameters = (void *[]){&dense, &spread, &count, &width, &packs, axes}};
    return td_gpu_run(td_address_gpu(copy->dense), &call);
}
