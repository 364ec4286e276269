// A table of numbers as text. Opening the file finds the table under its title and header, and
// checks every cell. Whatever could be read in two ways is refused, with its line and column.
#include "runtime/file/csv.h"

#include "runtime/file/format.h"
#include "runtime/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct CsvTable {
    Cursor body;         // Before the first row of numbers.
    int64_t first, last; // The columns that are used, from 1.
    int64_t rows;
    char bytes[];
};

// What one record holds.
typedef struct {
    int64_t first, last; // Its outermost cells that are not empty.
    bool has_number, has_name;
    bool counts_up; // It is 0, 1, 2 and so on.
} Record;

// What the cells so far have shown of the decimal point and of the decimal comma.
typedef struct {
    Cell first[2];
    bool is_certain[2]; // Some cell has it where it cannot separate thousands.
    bool has_float, has_later_integer;
} Survey;

static bool fail_at(const TensorFile *file, Cell cell, const char *what) {
    enum { LONGEST_SHOWN = 40 };
    char shown[LONGEST_SHOWN + 4] = "this cell";
    int length =
        (int)(cell.end - cell.start < LONGEST_SHOWN ? cell.end - cell.start : LONGEST_SHOWN);
    if (length) sprintf(shown, "`%.*s`", length, cell.start);
    for (char *at = shown; *at; at++)
        if (*at < ' ' || *at > '~') *at = '?';
    return td_fail("`%s`, line %" PRId64 ", column %" PRId64 ": %s %s", file->path, cell.line,
                   cell.column, shown, what);
}

static bool fail_for_number(const TensorFile *file, Cell cell) {
    if (cell.start == cell.end)
        return fail_at(file, cell, "is empty\nwrite `nan` for a missing value");
    bool is_grouped = td_csv_looks_like_data(cell) &&
                      cell.start + strspn(cell.start, "+-0123456789eE.,' \xc2\xa0") >= cell.end;
    return fail_at(file, cell,
                   is_grouped
                       ? "is not a number\ncells are separated by commas, semicolons or tabs, and "
                         "numbers have no thousands separators"
                       : "is not a number");
}

static Record read_record(Cursor *cursor) {
    Record record = {.counts_up = true};
    for (Cell cell; td_csv_next_cell(cursor, &cell);) {
        if (cell.start == cell.end) continue;
        Number n = td_csv_number(cell);
        if (!record.first) record.first = cell.column;
        record.last = cell.column;
        record.has_number |= n.is_number;
        record.has_name |= !n.is_number && !td_csv_looks_like_data(cell);
        record.counts_up &= n.is_integer && n.real == (double)(cell.column - record.first);
    }
    return record;
}

// Moves past the title and the header, which hold no number, and gives the last record of them.
static Record skip_heading(Cursor *cursor) {
    Record header = {0};
    for (Cursor next = *cursor; td_csv_next_record(&next); *cursor = next) {
        Record record = read_record(&next);
        Cursor after = next;
        bool is_last = !td_csv_next_record(&after);
        bool is_title =
            !is_last && record.first == record.last && read_record(&after).last > record.last;
        if (record.has_number || !(record.has_name || is_title) || (is_last && header.last)) break;
        header = record;
    }
    return header;
}

// A header of several names says which columns there are. Otherwise the first row does.
static bool find_columns(const TensorFile *file, CsvTable *table, Record header) {
    Cursor cursor = table->body;
    bool has_row = td_csv_next_record(&cursor);
    int64_t line = cursor.line;
    Record row = has_row ? read_record(&cursor) : header;
    bool names_columns =
        header.first < header.last || (header.first > 1 && header.first == row.last);
    Record guide = names_columns ? header : row;
    table->first = guide.first ? guide.first : 1;
    table->last = guide.last;
    if (row.first >= table->first || !row.first) return true;
    return fail_at(
        file, (Cell){.line = line, .column = row.first},
        "has no name in the header\nif it numbers the rows, save the table without its index");
}

static bool survey_cell(const TensorFile *file, Survey *survey, Cell cell, int64_t row) {
    Number n = td_csv_number(cell);
    if (!n.is_number) return fail_for_number(file, cell);
    survey->has_float |= !n.is_integer;
    survey->has_later_integer |= n.is_integer && row > 0;
    if (!n.mark) return true;
    int mark = n.mark == ',';
    if (survey->first[!mark].start)
        return fail_at(file, cell,
                       "has another decimal mark than the cells before it\nuse points or commas "
                       "throughout, and no thousands separators");
    if (!survey->first[mark].start) survey->first[mark] = cell;
    survey->is_certain[mark] |= !n.may_group;
    return true;
}

// Either the first row lacks a cell, or this row has one too many.
static bool fail_for_stray(const TensorFile *file, const CsvTable *table, Cell stray) {
    Cursor cursor = table->body;
    td_csv_next_record(&cursor);
    for (Cell cell; table->rows && td_csv_next_cell(&cursor, &cell);)
        if (cell.column == stray.column) return fail_for_number(file, cell);
    return fail_at(file, stray, "is in a column that the lines above lack");
}

static bool survey_row(const TensorFile *file, CsvTable *table, Survey *survey, Cursor *cursor) {
    Cell cell = {0};
    while (td_csv_next_cell(cursor, &cell)) {
        if (cell.column >= table->first && cell.column <= table->last) {
            if (!survey_cell(file, survey, cell, table->rows)) return false;
        } else if (cell.start != cell.end) {
            return fail_for_stray(file, table, cell);
        }
    }
    table->rows++;
    return cell.column >= table->last ||
           fail_for_number(file, (Cell){.line = cell.line, .column = cell.column + 1});
}

static bool check_ambiguities(const TensorFile *file, const CsvTable *table, const Survey *survey,
                              Record header) {
    int unusual = table->body.delimiter != ';'; // Semicolons go with decimal commas.
    if (survey->first[unusual].start && !survey->is_certain[unusual])
        return fail_at(
            file, survey->first[unusual],
            "may hold a decimal mark or a thousands separator\nsave the table without thousands "
            "separators, and with commas and decimal points, or semicolons and decimal commas");
    Cursor cursor = table->body;
    if (header.last || table->first == table->last || !survey->has_float ||
        survey->has_later_integer || !td_csv_next_record(&cursor))
        return true;
    int64_t line = cursor.line;
    return !read_record(&cursor).counts_up ||
           td_fail("`%s`, line %" PRId64 ": this may be a row, or the numbers of the columns\n"
                   "remove it, or write `0.0` to make it a row",
                   file->path, line);
}

bool td_csv_read_entries(TensorFile *file) {
    FileEntry *entry = td_file_add_lone_entry(file);
    if (!entry) return false;
    int64_t length = file->status.st_size;
    if (!length) return td_file_corrupt(file, "it is empty");
    CsvTable *table = file->table = calloc(1, sizeof *table + (size_t)length + 1);
    if (!table) return td_fail_allocation(length);
    if (!td_file_read_bytes(file, 0, table->bytes, length)) return false;
    const char *text = td_csv_decode(table->bytes, length);
    if (!text) return td_file_unlike(file, "it is not text");
    table->body = td_csv_start(text);
    Record header = skip_heading(&table->body);
    if (!find_columns(file, table, header)) return false;
    Survey survey = {0};
    for (Cursor cursor = table->body; td_csv_next_record(&cursor);)
        if (!survey_row(file, table, &survey, &cursor)) return false;
    entry->is_text = true;
    entry->type.dtype = survey.has_float || !table->rows ? DT_F32 : DT_I64;
    td_csv_fit(file, entry, entry->type.dtype, 2);
    return check_ambiguities(file, table, &survey, header);
}

void td_csv_fit(const TensorFile *file, FileEntry *entry, DType dtype, int rank) {
    int64_t rows = file->table->rows, columns = file->table->last - file->table->first + 1;
    entry->type = (Tensor){.dtype = dtype, .rank = 2, .sizes = {rows, columns}};
    if (rank == 1 && (rows <= 1 || columns == 1))
        entry->type = (Tensor){.dtype = dtype, .rank = 1, .sizes = {rows * columns}};
    if (rank == 0 && rows * columns == 1) entry->type.rank = 0;
}

// Whether an integer type holds the number exactly.
static bool as_integer(Number n, DType dtype, Scalar *x) {
    if (!n.is_integer && (n.real != floor(n.real) || !(fabs(n.real) <= 0x1p53))) return false;
    uint64_t magnitude = n.is_integer ? n.magnitude : (uint64_t)fabs(n.real);
    x->i = (int64_t)(n.is_negative ? 0 - magnitude : magnitude);
    if (dtype == DT_U64) return !n.is_negative || !magnitude;
    return (x->i < 0) == (n.is_negative && magnitude) &&
           td_element_convert(*x, DT_I64, dtype).i == x->i;
}

static bool store_cell(const TensorFile *file, Cell cell, DType dtype, void *data,
                       int64_t position) {
    Number n = td_csv_number(cell);
    Scalar x = td_element_convert((Scalar){.f = n.real}, DT_F64, dtype);
    bool fits =
        dtype_is_float(dtype) ? isfinite(x.f) || !isfinite(n.real) : as_integer(n, dtype, &x);
    if (fits) {
        td_element_store(dtype, data, position, x);
        return true;
    }
    char what[32];
    sprintf(what, "does not fit %s", dtype_name(dtype));
    return fail_at(file, cell, what);
}

bool td_csv_read(const TensorFile *file, DType dtype, void *data) {
    int64_t position = 0;
    for (Cursor cursor = file->table->body; td_csv_next_record(&cursor);)
        for (Cell cell; td_csv_next_cell(&cursor, &cell);)
            if (cell.start != cell.end && !store_cell(file, cell, dtype, data, position++))
                return false;
    return true;
}

static bool write_file(FILE *out, const void *data) {
    const Tensor *t = data;
    int64_t columns = t->rank == 2 ? t->sizes[1] : 1;
    if (!td_tensor_count(t)) fputc('\n', out); // An empty file is what a failed export leaves.
    DType shown = t->dtype == DT_BOOL ? DT_U8 : t->dtype;
    for (int64_t i = 0, count = td_tensor_count(t); i < count && !ferror(out); i++) {
        fputs(td_number_text(shown, td_element_load(t->dtype, t->data, i)).text, out);
        fputc((i + 1) % columns ? ',' : '\n', out);
    }
    return true;
}

bool td_csv_write(const char *path, TensorList tensors) {
    const Tensor *t = &tensors.items[0].tensor;
    if (t->rank > 2)
        return td_fail("cannot write %s to `%s`: a table has at most two axes\n"
                       "reshape it, or write it to a .npy file",
                       td_tensor_type(t).text, path);
    return td_file_replace(path, write_file, t);
}
