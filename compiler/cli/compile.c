// tdc compile --emit: prints a stage of the compiler's work on the chosen function. Without
// --entry, that is every exported function, or `main` if there is none or if arguments are given.
#include "cli/invocation.h"

#include "base/text.h"
#include "runtime/file.h"

#include <string.h>

static const char *const stage_names[] = {
    [STAGE_IR] = "ir",   [STAGE_KERNELS] = "kernels", [STAGE_LLVM] = "llvm",
    [STAGE_ASM] = "asm", [STAGE_CUDA] = "cuda",       [STAGE_PTX] = "ptx"};

typedef struct {
    Invocation invocation;
    Stage stage;
    Text text;
    const char *latest; // Not yet part of the text.
} Listing;

static Status choose_stage(const Options *options, Stage *stage) {
    for (int i = 0; i < COUNT_OF(stage_names); i++) {
        if (strcmp(options->emit, stage_names[i]) != 0) continue;
        *stage = (Stage)i;
        return STATUS_OK;
    }
    return usage_error(options->command,
                       "the stage is one of ir, kernels, llvm, asm, cuda and ptx, not `%s`",
                       options->emit);
}

static void append_latest(void *data) {
    Listing *listing = data;
    text_printf(listing->invocation.module->c, &listing->text, "%s%s",
                listing->text.length ? "\n" : "", listing->latest);
}

static Status list_function(Listing *listing, const Signature *function) {
    Invocation *invocation = &listing->invocation;
    Status status = function ? invocation_bind(invocation, function) : report_last_error();
    if (status != STATUS_OK) return status;
    listing->latest = module_emit(invocation->module, &invocation->request, listing->stage,
                                  invocation->options->after);
    if (listing->latest && module_try(invocation->module, append_latest, listing)) return STATUS_OK;
    return report_last_error();
}

static Status list_functions(Listing *listing) {
    const Options *options = listing->invocation.options;
    Module *module = listing->invocation.module;
    int exported = 0;
    VEC_EACH (function, module->functions) exported += function->is_exported;
    if (options->entry || exported == 0 || options->operand_count > 1)
        return list_function(listing,
                             module_function(module, options->entry ? options->entry : "main"));
    VEC_EACH (function, module->functions) {
        Status status = function->is_exported ? list_function(listing, function) : STATUS_OK;
        if (status != STATUS_OK) return status;
    }
    return STATUS_OK;
}

static Status emit_listing(const Options *options) {
    Options own = *options;
    Listing listing = {.invocation.options = &own};
    Status status = choose_stage(options, &listing.stage);
    if (listing.stage >= STAGE_CUDA && !own.has_device)
        own.device = (Device){TD_DEVICE_CUDA, TD_CURRENT_GPU};
    if (status == STATUS_OK) status = invocation_load(&listing.invocation);
    if (status == STATUS_OK) status = list_functions(&listing);
    if (status == STATUS_OK) status = invocation_check_sizes(&listing.invocation);
    const char *text = text_string(&listing.text);
    if (status == STATUS_OK && !options->output) fputs(text, stdout);
    if (status == STATUS_OK && options->output &&
        !td_file_replace(options->output, td_file_put_text, text))
        status = report_bare_error();
    invocation_free(&listing.invocation);
    return status;
}

Status command_compile(const Options *options) {
    if (!options->emit && !options->output)
        return usage_error(options->command, "-o or --emit is needed");
    if (options->after && (!options->emit || strcmp(options->emit, stage_names[STAGE_IR]) != 0))
        return usage_error(options->command, "--after goes only with `--emit ir`");
    return options->emit ? emit_listing(options) : compile_to_file(options);
}
