// Moves SQLite rows to and from columns. The Python side is gputap/_native/sqlite.py.
#include <sqlite3.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "export.h"

namespace {

constexpr int64_t kNull = std::numeric_limits<int64_t>::min();
// One row a statement is four times slower, mostly from AUTOINCREMENT's bookkeeping.
constexpr int kRowsPerStatement = 128;

enum Kind : int64_t { kInt, kReal, kText, kBlob };

struct Column {
  Kind kind;
  void* values;  // int64 or double; for text and blobs, offsets into `data`
  const char* data;
  const int64_t* codes;

  int64_t* ints() const { return static_cast<int64_t*>(values); }
  double* reals() const { return static_cast<double*>(values); }
};

struct Query {
  sqlite3_stmt* statement;
  std::vector<std::string> texts;
};

int bind(sqlite3_stmt* statement, int slot, const Column& column, int64_t row) {
  if (column.kind == kInt) {
    const int64_t value = column.ints()[row];
    return value == kNull ? sqlite3_bind_null(statement, slot)
                          : sqlite3_bind_int64(statement, slot, value);
  }
  if (column.kind == kReal) return sqlite3_bind_double(statement, slot, column.reals()[row]);
  const int64_t index = column.codes ? column.codes[row] : row;
  if (index < 0) return sqlite3_bind_null(statement, slot);
  const int64_t start = column.ints()[index], size = column.ints()[index + 1] - start;
  const char* bytes = size ? column.data + start : "";
  return column.kind == kText
             ? sqlite3_bind_text64(statement, slot, bytes, size, SQLITE_STATIC, SQLITE_UTF8)
             : sqlite3_bind_blob64(statement, slot, bytes, size, SQLITE_STATIC);
}

// Inserts rows [first, last), whose count is a multiple of `batch`.
int insert_batches(sqlite3* db, const char* prefix, const char* row_sql, const Column* columns,
                   int column_count, int64_t first, int64_t last, int batch) {
  if (first == last) return SQLITE_OK;
  std::string sql = prefix;
  for (int i = 0; i < batch; ++i) sql.append(i ? "," : "").append(row_sql);
  sqlite3_stmt* statement = nullptr;
  int status = sqlite3_prepare_v2(db, sql.c_str(), -1, &statement, nullptr);
  for (int64_t row = first; status == SQLITE_OK && row < last;) {
    int slot = 1;
    for (int i = 0; i < batch; ++i, ++row)
      for (int c = 0; c < column_count; ++c) status |= bind(statement, slot++, columns[c], row);
    if (status != SQLITE_OK) break;
    sqlite3_step(statement);
    status = sqlite3_reset(statement);
  }
  sqlite3_finalize(statement);
  return status;
}

void read_cell(sqlite3_value* value, Column& column, std::string& text, int64_t row) {
  if (column.kind == kInt) {
    const int64_t number = sqlite3_value_int64(value);
    column.ints()[row] = !number && sqlite3_value_type(value) == SQLITE_NULL ? kNull : number;
  } else if (column.kind == kReal) {
    const bool is_null = sqlite3_value_type(value) == SQLITE_NULL;
    column.reals()[row] = is_null ? NAN : sqlite3_value_double(value);
  } else {
    column.ints()[row] = text.size();
    if (const void* bytes = sqlite3_value_blob(value))
      text.append(static_cast<const char*>(bytes), sqlite3_value_bytes(value));
  }
}

}  // namespace

GPUTAP_EXPORT int gputap_sqlite_open(const char* uri, sqlite3** db) {
  constexpr int flags =
      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
  return sqlite3_open_v2(uri, db, flags, nullptr);
}

GPUTAP_EXPORT int gputap_sqlite_close(sqlite3* db) { return sqlite3_close_v2(db); }

GPUTAP_EXPORT const char* gputap_sqlite_error(sqlite3* db) { return sqlite3_errmsg(db); }

GPUTAP_EXPORT int gputap_sqlite_execute(sqlite3* db, const char* script) {
  return sqlite3_exec(db, script, nullptr, nullptr, nullptr);
}

GPUTAP_EXPORT int gputap_sqlite_insert(sqlite3* db, const char* prefix, const char* row_sql,
                                       const Column* columns, int column_count, int64_t rows) {
  // Before 3.32, SQLite took only 999 values in a statement.
  const int max_rows =
      sqlite3_limit(db, SQLITE_LIMIT_VARIABLE_NUMBER, -1) / std::max(column_count, 1);
  const int batch = std::clamp(max_rows, 1, kRowsPerStatement);
  const int64_t rest = rows % batch, whole = rows - rest;
  const int status = insert_batches(db, prefix, row_sql, columns, column_count, 0, whole, batch);
  if (status != SQLITE_OK) return status;
  return insert_batches(db, prefix, row_sql, columns, column_count, whole, rows, rest);
}

GPUTAP_EXPORT Query* gputap_sqlite_query(sqlite3* db, const char* sql) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(db, sql, -1, &statement, nullptr) != SQLITE_OK) return nullptr;
  return new Query{statement, {}};
}

// Returns the number of rows read, or -1. Text stays valid until the next call.
GPUTAP_EXPORT int64_t gputap_sqlite_fetch(Query* query, Column* columns, int column_count,
                                          int64_t capacity) {
  query->texts.resize(column_count);
  for (std::string& text : query->texts) text.clear();
  int64_t row = 0;
  for (; row < capacity; ++row) {
    const int status = sqlite3_step(query->statement);
    if (status == SQLITE_DONE) break;
    if (status != SQLITE_ROW) return -1;
    for (int c = 0; c < column_count; ++c)
      read_cell(sqlite3_column_value(query->statement, c), columns[c], query->texts[c], row);
  }
  for (int c = 0; c < column_count; ++c) {
    if (columns[c].kind != kText && columns[c].kind != kBlob) continue;
    columns[c].ints()[row] = query->texts[c].size();
    columns[c].data = query->texts[c].data();
  }
  return row;
}

GPUTAP_EXPORT void gputap_sqlite_end_query(Query* query) {
  sqlite3_finalize(query->statement);
  delete query;
}
