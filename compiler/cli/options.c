// Options are declared once, in a table that both the parser and the help read. They may come
// anywhere among the operands, as `--name value` or `--name=value`, until a `--`.
#include "cli/cli.h"

#include "base/text.h"
#include "runtime/file.h"
#include "runtime/random/generator.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    FOR_ENTRIES = FOR_RUN | FOR_BENCH | FOR_COMPILE,
    FOR_BUILDS = FOR_ENTRIES | FOR_TEST | FOR_REPL,
    FOR_ALL = FOR_BUILDS | FOR_CHECK | FOR_PROGRAM,
    FOR_CALLS = FOR_RUN | FOR_BENCH | FOR_PROGRAM,
};

#define OPTIONS(X) /* tag, spelling, value, commands, help */                                      \
    X(ENTRY, "--entry", "F", FOR_ENTRIES | FOR_CALLS, "Use the function F in place of `main`.")    \
    X(OUTPUT, "-o", "FILE", FOR_CALLS, "Write the result to a file of one of those kinds.")        \
    X(EMIT, "--emit", "STAGE", FOR_COMPILE, "One of ir, kernels, llvm, asm, cuda and ptx.")        \
    X(AFTER, "--after", "STEP", FOR_COMPILE, "With `--emit ir`, stop after this pass.")            \
    X(LISTING, "-o", "OUT", FOR_COMPILE,                                                           \
      "Make libNAME.so, libNAME.a or an executable; or write the listing.")                        \
    X(PROFILE, "--profile", NULL, FOR_BENCH, "List each kernel's place, time and speed.")          \
    X(JSON, "--json", NULL, FOR_BENCH, "Print one JSON object.")                                   \
    X(SECONDS, "--seconds", "S", FOR_BENCH, "How long to keep timing (default 0.5).")              \
    X(SIZE, "--size", "N=768", FOR_ENTRIES, "Fix a size variable. May be repeated.")               \
    X(DYNAMIC, "--dynamic", NULL, FOR_ENTRIES, "Do not specialise on the arguments' sizes.")       \
    X(CHECK_NAN, "--check-nan", NULL, FOR_RUN | FOR_TEST | FOR_REPL,                               \
      "Stop at the first NaN, and show its place.")                                                \
    X(CHECK, "--check", NULL, FOR_FMT, "Change nothing, and fail if a file is not formatted.")     \
    X(STDIO, "--stdio", NULL, FOR_LSP, "Use standard input and output, as is done anyway.")        \
    X(DEVICE, "--device", "D", FOR_ALL | FOR_LSP, "The default device: cpu, cuda[:N] or auto.")    \
    X(SEED, "--seed", "S", FOR_CALLS | FOR_TEST | FOR_REPL, "Start as if by manual_seed(S).")      \
    X(THREADS, "--threads", "N", FOR_BUILDS | FOR_CALLS,                                           \
      "Use N threads (default: TD_THREADS, or all).")                                              \
    X(CPU, "--cpu", "NAME", FOR_BUILDS, "Generate code for this processor, such as x86-64-v3.")    \
    X(CUDA_ARCH, "--cuda-arch", "A", FOR_BUILDS,                                                   \
      "Generate code for these GPUs, such as sm_80,sm_90.")                                        \
    X(NO_CACHE, "--no-cache", NULL, FOR_BUILDS, "Neither read nor write the disk cache.")          \
    X(HELP, "--help", NULL, FOR_ALL | FOR_DEVICES | FOR_FMT | FOR_LSP, "Print this.")

#define OPTION_AS_ENUM(tag, spelling, value, commands, help) OPTION_##tag,
#define OPTION_AS_ROW(tag, spelling, value, commands, help) {spelling, value, commands, help},
typedef enum { OPTIONS(OPTION_AS_ENUM) } Option;

static const struct {
    const char *spelling, *value;
    unsigned commands;
    const char *help;
} table[] = {OPTIONS(OPTION_AS_ROW)};

void options_print_help(const Command *command) {
    printf("%s\n\nUsage: %s%s %s [OPTIONS]\n\n", command->summary, command_prefix(command),
           command->name, command->operands);
    if (command->member & (FOR_ENTRIES | FOR_CALLS))
        printf("A VALUE is a literal (n=100, x=[1,2,3]), a string, or a file: %s" FILE_EXTENSIONS
               ".\n"
               "The parameter's type decides.\n\n",
               command->member == FOR_PROGRAM ? "" : ".png, ");
    puts("Options:");
    for (int i = 0; i < COUNT_OF(table); i++) {
        if (!(table[i].commands & command->member)) continue;
        int width = printf("  %s %s", table[i].spelling, table[i].value ? table[i].value : "");
        printf("%*s%s\n", 20 - width, "", table[i].help);
    }
}

static bool parse_count(const char *text, int64_t *count) {
    char *end;
    errno = 0;
    *count = strtoll(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && !errno;
}

static Status set_threads(const Options *options, const char *source, const char *text) {
    int64_t count;
    if (!parse_count(text, &count) || count < 1)
        return usage_error(options->command, "%s must be a whole number above 0, not `%s`", source,
                           text);
    td_set_threads(count < TD_MAX_THREADS ? (int)count : TD_MAX_THREADS);
    return STATUS_OK;
}

static Status set_seed(const Options *options, const char *text) {
    uint64_t seed;
    if (!td_seed_parse(text, &seed)) return usage_error(options->command, "%s", td_last_error());
    td_seed_devices(seed);
    return STATUS_OK;
}

static Status set_device(Options *options, const char *name) {
    options->has_device = strcmp(name, "auto") != 0;
    if (!options->has_device) name = td_device_count(TD_DEVICE_CUDA) ? "cuda" : "cpu";
    const char *fault = td_device_parse(name, &options->device);
    if (fault) return usage_error(options->command, "`%s` is not a device: %s", name, fault);
    if (options->device.type == TD_DEVICE_CUDA) td_set_current_gpu(options->device.index);
    return STATUS_OK;
}

static Status set_seconds(Options *options, const char *text) {
    char *end;
    options->seconds = strtod(text, &end);
    if (end > text && !*end && options->seconds >= 0 && options->seconds <= 86400) return STATUS_OK;
    return usage_error(options->command, "--seconds must be from 0 to 86400, not `%s`", text);
}

// The name is ended in place.
static Status add_size(Options *options, char *text) {
    FixedSize size = {.name = text};
    char *equals = strchr(text, '=');
    if (!equals || equals == text || !parse_count(equals + 1, &size.value))
        return usage_error(options->command, "--size takes a name and a count, as N=768, not `%s`",
                           text);
    *equals = '\0';
    options->sizes[options->size_count++] = size;
    return STATUS_OK;
}

static Status apply(Options *options, Option option, char *value) {
    switch (option) {
    case OPTION_ENTRY: options->entry = value; break;
    case OPTION_OUTPUT:
    case OPTION_LISTING: options->output = value; break;
    case OPTION_EMIT: options->emit = value; break;
    case OPTION_AFTER: options->after = value; break;
    case OPTION_PROFILE: options->profile = true; break;
    case OPTION_JSON: options->json = true; break;
    case OPTION_SECONDS: return set_seconds(options, value);
    case OPTION_SIZE: return add_size(options, value);
    case OPTION_DYNAMIC: options->dynamic = true; break;
    case OPTION_CHECK_NAN: options->checks_nans = true; break;
    case OPTION_CHECK: options->check_only = true; break;
    case OPTION_STDIO: break;
    case OPTION_DEVICE: return set_device(options, value);
    case OPTION_SEED: return set_seed(options, value);
    case OPTION_THREADS: return set_threads(options, "--threads", value);
    case OPTION_CPU: options->cpu = value; break;
    case OPTION_CUDA_ARCH: options->cuda_archs = value; break;
    case OPTION_NO_CACHE: options->use_cache = false; break;
    case OPTION_HELP: options->help = true; break;
    }
    return STATUS_OK;
}

// A command that has no use for one of these ignores it, so that a script can pass one set to all.
static bool is_always_accepted(Option option) {
    return option == OPTION_ENTRY || option == OPTION_SIZE || option == OPTION_DYNAMIC ||
           option == OPTION_SEED || option == OPTION_THREADS || option == OPTION_CPU ||
           option == OPTION_CUDA_ARCH || option == OPTION_NO_CACHE;
}

// Returns -1 after reporting that the command has no such option.
static int find_option(const Command *command, const char *spelling) {
    if (strcmp(spelling, "-h") == 0) return OPTION_HELP;
    const char *known[COUNT_OF(table)];
    int count = 0;
    for (int i = 0; i < COUNT_OF(table); i++) {
        if (!(table[i].commands & command->member) && !is_always_accepted((Option)i)) continue;
        if (strcmp(spelling, table[i].spelling) == 0) return i;
        known[count++] = table[i].spelling;
    }
    const char *nearest = string_nearest(spelling, known, count);
    usage_error(command, "`%s%s` has no option `%s`%s%s%s", command_prefix(command), command->name,
                spelling, nearest ? "; did you mean `" : "", nearest ? nearest : "",
                nearest ? "`?" : "");
    return -1;
}

// Reads the option at `words[*at]`, and leaves `*at` on its last word.
static Status read_option(Options *options, int count, char **words, int *at) {
    char *spelling = words[*at], *value = strchr(spelling, '=');
    if (value) *value++ = '\0';
    int option = find_option(options->command, spelling);
    if (option < 0) return STATUS_USAGE;
    if (value && !table[option].value)
        return usage_error(options->command, "`%s` takes no value", spelling);
    if (!value && table[option].value) {
        if (*at + 1 == count)
            return usage_error(options->command, "`%s` needs a value, as in `%s %s`", spelling,
                               spelling, table[option].value);
        value = words[++*at];
    }
    return apply(options, (Option)option, value);
}

static Status check_operands(const Options *options) {
    const Command *command = options->command;
    if (!*command->operands)
        return options->operand_count
                   ? usage_error(command, "`tdc %s` takes no operands", command->name)
                   : STATUS_OK;
    if (options->operand_count == 0)
        return usage_error(command, "no file is given: expected `tdc %s %s`", command->name,
                           command->operands);
    for (int i = 1; command->member & (FOR_ENTRIES | FOR_CALLS) && i < options->operand_count;
         i++) {
        const char *operand = options->operands[i];
        size_t length = strcspn(operand, "=");
        if (!length || !operand[length])
            return usage_error(command, "expected NAME=VALUE, not `%s`", operand);
        for (int j = 1; j < i; j++) {
            if (strncmp(operand, options->operands[j], length + 1) == 0)
                return usage_error(command, "`%.*s` is given twice", (int)length, operand);
        }
    }
    return STATUS_OK;
}

Status options_parse(Options *options, const Command *command, int count, char **words) {
    *options = (Options){.command = command, .seconds = 0.5};
    options->use_cache = command->member != FOR_BENCH; // It reports the time that compiling takes.
    options->operands = calloc((size_t)count + 1, sizeof *options->operands);
    options->sizes = calloc((size_t)count + 1, sizeof *options->sizes);
    if (!options->operands || !options->sizes) {
        td_fail_out_of_memory();
        return report_bare_error();
    }
    if (command->member == FOR_PROGRAM) options->operands[options->operand_count++] = command->name;
    const char *threads = getenv("TD_THREADS");
    Status status = threads && *threads ? set_threads(options, "TD_THREADS", threads) : STATUS_OK;
    bool options_ended = false;
    for (int at = 0; at < count && status == STATUS_OK; at++) {
        if (options_ended || words[at][0] != '-' || !words[at][1]) {
            options->operands[options->operand_count++] = words[at];
        } else if (strcmp(words[at], "--") == 0) {
            options_ended = true;
        } else {
            status = read_option(options, count, words, &at);
        }
    }
    return status != STATUS_OK || options->help ? status : check_operands(options);
}

void options_free(Options *options) {
    free(options->operands);
    free(options->sizes);
}
