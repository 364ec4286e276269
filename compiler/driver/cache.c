// The key of a piece of machine code is a digest of all that the back end is given, and of the back
// end itself. The kernels already reflect the source, its imports, the options and the fixed sizes,
// so none of those can be forgotten. The value is the objects, each after its size.
#include "driver/cache.h"

#include "base/text.h"
#include "driver/store.h"

#include <link.h>
#include <string.h>

// The linker's digest of the program or library that holds this code.
typedef struct {
    const char *bytes;
    size_t size;
} BuildId;

static bool holds(const struct dl_phdr_info *image, uintptr_t address) {
    for (int i = 0; i < image->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &image->dlpi_phdr[i];
        uintptr_t start = image->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && address - start < segment->p_memsz) return true;
    }
    return false;
}

static void find_id_note(const char *notes, size_t size, size_t alignment, BuildId *id) {
    size_t slack = alignment == 8 ? 7 : 3;
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);
        size_t contents = (at + sizeof *note + note->n_namesz + slack) & ~slack;
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && !memcmp(note + 1, "GNU", 4))
            *id = (BuildId){notes + contents, note->n_descsz};
        at = (contents + note->n_descsz + slack) & ~slack;
    }
}

static int find_build_id(struct dl_phdr_info *image, size_t size, void *id) {
    (void)size;
    if (!holds(image, (uintptr_t)holds)) return 0;
    for (int i = 0; i < image->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &image->dlpi_phdr[i];
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
        const char *start = (const char *)(image->dlpi_addr + segment->p_vaddr);
        if (segment->p_type == PT_NOTE) find_id_note(start, segment->p_memsz, segment->p_align, id);
    }
    return 1;
}

// LLVM is linked statically, so the build's identity covers its version too.
static Digest make_key(Compiler *c, BuildId build, const KernelModule *module, const CpuTarget *t,
                       const char *entry) {
    _Static_assert(sizeof(Machine) == 24 && sizeof(CpuTarget) == 80,
                   "every field of a target must be in the key");
    const char *kernels = kernel_module_text(c, module);
    Text text = {0};
    text_printf(c, &text, "%s\n%s\n%s\n%s\n%s\n%d %d %d %d %lld %lld\n%s\n%s\n", t->name, t->triple,
                t->cpu, t->tune, t->features, t->isa, t->divides_quickly, t->machine.vector_bytes,
                t->machine.vector_registers, (long long)t->machine.l1_bytes,
                (long long)t->machine.l2_bytes, entry,
                digest_text(digest_of(kernels, strlen(kernels))).chars);
    text_append(c, &text, build.bytes, build.size);
    return digest_of(text.chars, text.length);
}

static Bytes pack(Compiler *c, const CpuCode *code) {
    Text text = {0};
    VEC_EACH (object, code->objects) {
        text_append(c, &text, (const char *)&object.size, sizeof object.size);
        text_append(c, &text, object.bytes, object.size);
    }
    return (Bytes){text.chars, text.length};
}

// Each object is copied, because it must be aligned.
static bool unpack(Compiler *c, Bytes value, CpuCode *code) {
    size_t at = 0, size;
    while (value.size - at >= sizeof size) {
        memcpy(&size, value.data + at, sizeof size);
        at += sizeof size;
        if (size > value.size - at) return false;
        VEC_PUSH(c, code->objects, ((CpuObject){compiler_copy(c, value.data + at, size), size}));
        at += size;
    }
    return at > 0 && at == value.size;
}

CpuCode *cache_compile(Compiler *c, const KernelModule *module, const CpuTarget *target,
                       const char *entry, int threads) {
    BuildId build = {0};
    dl_iterate_phdr(find_build_id, &build);
    Store store = store_from_environment(c);
    if (!build.size || !store.folder) return cpu_compile(c, module, target, entry, threads);

    Digest key = make_key(c, build, module, target, entry);
    CpuCode *code = NEW(c, CpuCode);
    *code = (CpuCode){.target = target, .entry = entry};
    if (unpack(c, store_get(&store, key), code)) return code;
    code = cpu_compile(c, module, target, entry, threads);
    store_put(&store, key, pack(c, code));
    return code;
}
