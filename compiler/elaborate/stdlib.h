// The library's source, which the build embeds from stdlib/*.td.
#ifndef TD_ELABORATE_STDLIB_H
#define TD_ELABORATE_STDLIB_H

typedef struct {
    const char *name; // As it is imported: "core", "nn".
    const char *text;
} LibraryFile;

extern const LibraryFile library_files[];
extern const int library_file_count;

#endif
