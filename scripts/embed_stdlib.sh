#!/bin/sh
# Usage: embed_stdlib.sh MODULE...
# Prints the C that defines compiler/elaborate/stdlib.h. A module is a .td file, or a folder whose
# .td files are joined. Bytes are written as numbers, so that nothing needs escaping.
set -eu

echo '#include "elaborate/stdlib.h"'
for file; do
    echo "static const unsigned char text_$(basename "$file" .td)[] = {"
    if [ -d "$file" ]; then cat "$file"/*.td; else cat "$file"; fi |
        od -An -v -tu1 | sed 's/[0-9][0-9]*/&,/g'
    echo '0};'
done
echo 'const LibraryFile library_files[] = {'
for file; do
    name=$(basename "$file" .td)
    echo "{\"$name\", (const char *)text_$name},"
done
echo '{0}};'
echo "const int library_file_count = $#;"
