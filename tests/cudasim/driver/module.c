// Modules and their functions. A CUBIN runs from the PTX that line information leaves in it.
#include "driver/module.h"

#include <elf.h>

static VEC(Module *) modules; // Unloaded ones too, so that queued work can tell.

static char *ptx_in_cubin(const u8 *image) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);
    const char *names = (const char *)image + sections[header->e_shstrndx].sh_offset;
    for (const Elf64_Shdr *s = sections; s < sections + header->e_shnum; s++) {
        if (strcmp(names + s->sh_name, ".nv_debug_ptx_txt") != 0) continue;
        char *text = zeroed(s->sh_size + 1);
        for (u64 i = 0; i < s->sh_size; i++) text[i] = image[s->sh_offset + i] ?: '\n';
        return text;
    }
    return NULL;
}

static CUresult check_target(const Program *program, bool is_cubin) {
    u32 arch = settings.arch, target = program->target;
    REQUIRE(target <= arch && (!is_cubin || target / 10 == arch / 10), NO_BINARY_FOR_GPU,
            "code for sm_%u does not run on sm_%u", target, arch);
    // PTX 8 came with CUDA 12, and PTX 9 with CUDA 13.
    u32 newest = (settings.version / 1000 - 4) * 10 + settings.version % 1000 / 10;
    REQUIRE(is_cubin ? program->version / 10 <= newest / 10 : program->version <= newest,
            UNSUPPORTED_PTX_VERSION, "the code is newer than the driver");
    return CUDA_SUCCESS;
}

static CUresult place_variables(Module *module) {
    VEC_EACH (variable, module->program.variables) {
        if (variable->space == SHARED) continue;
        Allocation *memory =
            new_device_allocation(MAX(variable->size, 1), OF_MODULE, module->context->index);
        if (!memory) return CUDA_ERROR_OUT_OF_MEMORY;
        variable->address = memory->base;
        memory->is_read_only = variable->space == CONSTANT;
        memset(memory->region.state, WRITTEN, variable->size);
        if (!initial_values(&module->program, variable, memory->region.data))
            return CUDA_ERROR_INVALID_PTX;
    }
    return CUDA_SUCCESS;
}

static void unload(Module *module) {
    VEC_EACH (variable, module->program.variables)
        if (variable->address) free_allocation(find_allocation(variable->address));
    VEC_EACH (function, module->functions) free_kernel((*function)->kernel);
    free_program(&module->program);
    module->is_unloaded = true;
}

EXPORT CUresult cuModuleLoadData(Module **out, const void *image) {
    ENTER_CONTEXT();
    bool is_cubin = strncmp(image, ELFMAG, SELFMAG) == 0;
    char *source = is_cubin ? ptx_in_cubin(image) : duplicate(image, strlen(image) + 1);
    REQUIRE(source, INVALID_IMAGE, "a CUBIN runs here only if it was made with line information");
    Module *module = duplicate(&(Module){.context = current_context()}, sizeof *module);
    PUSH(modules, module);
    CUresult result = parse_program(&module->program, source)
                          ? check_target(&module->program, is_cubin)
                          : CUDA_ERROR_INVALID_PTX;
    if (!result) result = place_variables(module);
    if (result) return unload(module), result;
    journal("load", module->context->index, "\"arch\": %u, \"cubin\": %d", module->program.target,
            is_cubin);
    *out = module;
    return CUDA_SUCCESS;
}

static bool is_loaded(const Module *module) {
    VEC_EACH (known, modules)
        if (*known == module && !module->is_unloaded) return true;
    return false;
}

EXPORT CUresult cuModuleUnload(Module *module) {
    ENTER_CONTEXT();
    REQUIRE(is_loaded(module), INVALID_HANDLE, "the handle is not a loaded module");
    journal("unload", module->context->index, "\"arch\": %u", module->program.target);
    unload(module);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuModuleGetFunction(Function **out, Module *module, const char *name) {
    ENTER_CONTEXT();
    REQUIRE(is_loaded(module), INVALID_HANDLE, "the handle is not a loaded module");
    VEC_EACH (function, module->functions)
        if (text_is((*function)->kernel->name, name)) return *out = *function, CUDA_SUCCESS;
    const Routine *entry = find_routine(&module->program, (Text){name, strlen(name)});
    REQUIRE(entry && entry->is_entry, NOT_FOUND, "the module has no kernel `%s`", name);
    Kernel *kernel = decode_kernel(&module->program, entry);
    if (!kernel) return CUDA_ERROR_INVALID_PTX;
    *out = duplicate(&(Function){module, kernel, USUAL_SHARED_BYTES - kernel->shared_bytes},
                     sizeof **out);
    PUSH(module->functions, *out);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuFuncSetAttribute(Function *function, int attribute, int value) {
    enum { MAX_DYNAMIC_SHARED_BYTES = 8 };
    ENTER_CONTEXT();
    REQUIRE(!function->module->is_unloaded, INVALID_HANDLE, "the function's module is unloaded");
    REQUIRE(attribute == MAX_DYNAMIC_SHARED_BYTES, INVALID_VALUE,
            "function attribute %d is not simulated", attribute);
    REQUIRE(value >= 0 && value + function->kernel->shared_bytes <= most_shared_bytes(),
            INVALID_VALUE, "a block cannot have %d bytes of dynamic shared memory", value);
    function->most_dynamic_bytes = value;
    return CUDA_SUCCESS;
}
