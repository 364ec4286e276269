// Picks the command.
#include "cli/cli.h"

#include "base/text.h"
#include "driver/warm_up.h"

#include <string.h>

static const Command commands[] = {
    {"run", "FILE [NAME=VALUE...]", "Compile and run a function, and print or write its result.",
     FOR_RUN, command_run},
    {"check", "FILE...", "Check types, shapes and devices.", FOR_CHECK, command_check},
    {"test", "PATH...", "Run the `test` blocks in files and folders.", FOR_TEST, command_test},
    {"bench", "FILE [NAME=VALUE...]", "Time a function after warming up.", FOR_BENCH,
     command_bench},
    {"compile", "FILE (-o OUT | --emit STAGE) [NAME=VALUE...]",
     "Make a library or an executable, or print a stage of the compiler.", FOR_COMPILE,
     command_compile},
    {"fmt", "PATH...", "Format files, and the .td files in folders, in place.", FOR_FMT,
     command_fmt},
    {"repl", "", "Try statements and definitions at a prompt.", FOR_REPL, command_repl},
    {"lsp", "", "Serve an editor, with the Language Server Protocol.", FOR_LSP, command_lsp},
    {"devices", "", "List the CPU and the GPUs, or say why CUDA is unavailable.", FOR_DEVICES,
     command_devices},
};

static void print_overview(FILE *out) {
    fputs("tdc compiles and runs programs in the td tensor language.\n\n"
          "Usage: tdc COMMAND [OPTIONS]\n\nCommands:\n",
          out);
    for (int i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-9s%s\n", commands[i].name, commands[i].summary);
    fputs(
        "\nExample: tdc run model.td x=input.npy -o output.npy\n\n"
        "`tdc COMMAND --help` lists a command's options, and `tdc --version` gives the version.\n",
        out);
}

static Status run_command(const Command *command, int count, char **words) {
    Options options;
    Status status = options_parse(&options, command, count, words);
    if (status == STATUS_OK && options.help) {
        options_print_help(command);
    } else if (status == STATUS_OK) {
        status = command->run(&options);
    }
    options_free(&options);
    return status;
}

static bool asks_for_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static Status dispatch(int count, char **words) {
    if (count == 0) {
        print_overview(stderr);
        return STATUS_USAGE;
    }
    const char *name = words[0];
    if (asks_for_help(name)) {
        if (count > 1 && !asks_for_help(words[1]))
            return dispatch(2, (char *[]){words[1], "--help"});
        print_overview(stdout);
        return STATUS_OK;
    }
    if (strcmp(name, "--version") == 0) {
        printf("tdc %s (LLVM %s)\n", TD_VERSION, cpu_llvm_version);
        return STATUS_OK;
    }
    const char *names[COUNT_OF(commands)];
    for (int i = 0; i < COUNT_OF(commands); i++) {
        names[i] = commands[i].name;
        if (strcmp(name, names[i]) == 0) return run_command(&commands[i], count - 1, words + 1);
    }
    const char *nearest = string_nearest(name, names, COUNT_OF(names));
    if (nearest)
        return usage_error(NULL, "unknown command `%s`; did you mean `%s`?", name, nearest);
    return usage_error(NULL, "unknown command `%s`", name);
}

int main(int count, char **words) {
    catch_signals();
    heap_prepare();
    Status status = dispatch(count - 1, words + 1);
    return (int)(status == STATUS_OK ? flush_output() : status);
}
