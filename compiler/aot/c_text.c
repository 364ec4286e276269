// A name that is taken gains underscores at its end. A parameter's name matters to no linker, so it
// is changed on mere suspicion of being a macro; a function's only when it is known to clash.
#include "aot/c_text.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <string.h>

// Keywords of C23 and C++23, and the lower-case macros of compilers and standard headers.
static const char reserved_words[] =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await "
    "co_return co_yield compl complex concept const const_cast consteval constexpr constinit "
    "continue decltype default delete do double dynamic_cast else enum errno explicit export "
    "extern false float for friend goto h_addr h_errno i386 if imaginary inline int linux long "
    "math_errhandling mutable namespace new noexcept noreturn not not_eq nullptr operator or "
    "or_eq private protected public register reinterpret_cast requires restrict return "
    "sa_handler sa_sigaction sched_priority short signed sizeof st_atime st_ctime st_mtime "
    "static static_assert static_cast stderr stdin stdout struct switch template this "
    "thread_local throw true try typedef typeid typename typeof typeof_unqual union unix "
    "unsigned using va_arg va_copy va_end va_list va_start virtual void volatile while xor xor_eq";

// What the headers that ours includes define, and what the runtime does.
static const char reserved_patterns[] =
    "*_t td_* TD_* *INT*_M[AI][XN] *INT*_WIDTH *INT*_C SIZE_MAX SIZE_WIDTH PTRDIFF_* "
    "SIG_ATOMIC_* WCHAR_*";

// How other headers' macros look: `EOF`, `M_PI`, `PRId64`, `si_pid`, and `I` of <complex.h>.
static const char macro_patterns[] = "[A-Z][A-Z0-9][A-Z0-9]* [A-Z]*_* I B0 si_*";

static bool is_among(const char *name, const char *patterns) {
    for (const char *at = patterns; *at; at += strspn(at, " ")) {
        char pattern[32] = {0};
        size_t length = strcspn(at, " ");
        memcpy(pattern, at, length);
        if (fnmatch(pattern, name, 0) == 0) return true;
        at += length;
    }
    return false;
}

static bool is_reserved(const char *name) {
    return is_among(name, reserved_words) || is_among(name, reserved_patterns);
}

bool c_scope_has(const NameScope *scope, const char *name) {
    VEC_EACH (taken, *scope)
        if (strcmp(taken, name) == 0) return true;
    return false;
}

static const char *claim(Compiler *c, NameScope *scope, const char *name, bool is_taken) {
    if (is_taken) name = string_format(c, "%s_", name);
    while (c_scope_has(scope, name)) name = string_format(c, "%s_", name);
    VEC_PUSH(c, *scope, name);
    return name;
}

// A function called `sched_yield` would replace the C library's in the whole program. tdc exports
// nothing itself, so what it can look up belongs to the system.
const char *c_function_name(Compiler *c, NameScope *scope, const char *wanted) {
    return claim(c, scope, wanted, is_reserved(wanted) || dlsym(RTLD_DEFAULT, wanted));
}

const char *c_parameter_name(Compiler *c, NameScope *scope, const char *wanted) {
    if (wanted[0] == '_') wanted = string_format(c, "arg%s", wanted);
    return claim(c, scope, wanted, is_reserved(wanted) || is_among(wanted, macro_patterns));
}

static unsigned code_point(const char *chars, int length) {
    unsigned code = (unsigned char)chars[0];
    if (length > 1) code &= 0xffU >> (length + 1);
    for (int i = 1; i < length; i++) code = code << 6 | (chars[i] & 0x3fU);
    return code;
}

static bool is_digit(unsigned code) { return code >= '0' && code <= '9'; }
static bool is_letter(unsigned code) { return (code | 0x20) >= 'a' && (code | 0x20) <= 'z'; }

const char *c_prefix(Compiler *c, const char *text) {
    Text name = {0};
    for (int length; *text; text += length ? length : 1) {
        length = utf8_length(text);
        unsigned code = code_point(text, length);
        if (code > 0x7f)
            text_printf(c, &name, "u%04x", code);
        else
            text_append(c, &name, is_letter(code) || is_digit(code) ? text : "_", 1);
    }
    const char *chars = text_string(&name);
    return is_letter((unsigned char)*chars) ? chars : string_format(c, "lib%s", chars);
}

// Compilers warn of the characters that reorder text.
static bool is_hidden(unsigned code) {
    return (code < ' ' && code != '\t') || code == 0x7f || code == 0x200e || code == 0x200f ||
           (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

// A space goes inside whatever would end the comment, start another or make a trigraph.
static void append_comment_line(Compiler *c, Text *out, const char *at, const char *end) {
    for (int length; at < end; at += length ? length : 1) {
        length = utf8_length(at);
        unsigned code = code_point(at, length);
        char before = out->chars[out->length - 1];
        if ((before == '*' && *at == '/') || (before == '/' && *at == '*') ||
            (before == '?' && *at == '?'))
            text_append(c, out, " ", 1);
        if (!length || is_hidden(code))
            text_printf(c, out, "<U+%04X>", code);
        else
            text_append(c, out, at, (size_t)length);
    }
}

void c_comment(Compiler *c, Text *out, const char *words) {
    for (const char *line = words;; line++) {
        const char *end = strchrnul(line, '\n'), *last = end;
        while (last > line && strchr(" \t\r", last[-1])) last--;
        text_printf(c, out, "%s%s", line == words ? "/*" : "\n *", last > line ? " " : "");
        append_comment_line(c, out, line, last);
        line = end;
        if (!*line) break;
    }
    text_printf(c, out, " */\n");
}
