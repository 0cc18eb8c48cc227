#include "flatten.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// cgo cannot include a header from another module, so the part of
// tree_sitter/api.h (0.25) that is needed here is declared again.
typedef struct { uint32_t context[4]; const void *id, *tree; } TSNode;
typedef struct { const void *tree, *id; uint32_t context[3]; } TSTreeCursor;
typedef struct { uint32_t row, column; } TSPoint;
typedef struct { void *payload; uint32_t offset; bool has_error; } TSParseState;
typedef struct { void *payload; bool (*progress)(TSParseState *); } TSParseOptions;
typedef struct {
  void *payload;
  const char *(*read)(void *, uint32_t, TSPoint, uint32_t *);
  int encoding;
  void *decode;
} TSInput;

void ts_set_allocator(void *, void *, void *, void *);
void *ts_parser_new(void);
void ts_parser_delete(void *);
bool ts_parser_set_language(void *, const void *);
void *ts_parser_parse_with_options(void *, const void *, TSInput, TSParseOptions);
TSNode ts_tree_root_node(const void *);
uint32_t ts_node_descendant_count(TSNode);
uint32_t ts_node_start_byte(TSNode);
uint32_t ts_node_end_byte(TSNode);
uint16_t ts_node_symbol(TSNode);
bool ts_node_is_named(TSNode);
bool ts_node_is_error(TSNode);
bool ts_node_is_missing(TSNode);
bool ts_node_has_error(TSNode);
TSTreeCursor ts_tree_cursor_new(TSNode);
void ts_tree_cursor_delete(TSTreeCursor *);
TSNode ts_tree_cursor_current_node(const TSTreeCursor *);
uint16_t ts_tree_cursor_current_field_id(const TSTreeCursor *);
bool ts_tree_cursor_goto_first_child(TSTreeCursor *);
bool ts_tree_cursor_goto_next_sibling(TSTreeCursor *);
bool ts_tree_cursor_goto_parent(TSTreeCursor *);

void use_c_allocator(void) { ts_set_allocator(NULL, NULL, NULL, NULL); }

void release_memory(void) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

typedef struct {
  const char *source;
  uint32_t length, checks;
  double deadline;
} Job;

static double thread_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

static const char *read_source(void *payload, uint32_t offset, TSPoint point, uint32_t *length) {
  Job *job = payload;
  *length = offset < job->length ? job->length - offset : 0;
  return *length ? job->source + offset : "";
}

static bool out_of_time(TSParseState *state) {
  Job *job = state->payload;
  // Reading this clock is a system call.
  return ++job->checks % 16 == 0 && thread_seconds() > job->deadline;
}

void *parse_source(const void *language, const char *source, uint32_t length, double cpu_seconds) {
  Job job = {source, length, 0, thread_seconds() + cpu_seconds};
  void *parser = ts_parser_new();
  ts_parser_set_language(parser, language);
  void *tree = ts_parser_parse_with_options(parser, NULL, (TSInput){&job, read_source, 0, NULL},
                                            (TSParseOptions){&job, out_of_time});
  ts_parser_delete(parser);
  return tree;
}

// flatten keeps the named nodes, and the tokens that fill a field (operators).
// It leaves out the children of the kinds marked opaque, unless there are errors.
FlatTree flatten(const void *tree, const char *source, uint32_t length, const bool *opaque, uint32_t max_depth) {
  TSNode root = ts_tree_root_node(tree);
  bool broken = ts_node_has_error(root);
  FlatTree flat = {malloc(sizeof(FlatNode) * ts_node_descendant_count(root)), 0, -1, -1};
  if (!flat.nodes) return flat;

  // While a node is open, its `next` holds the index of its parent.
  uint32_t parent = 0, depth = 0;
  TSTreeCursor cursor = ts_tree_cursor_new(root);
  do {
    TSNode node = ts_tree_cursor_current_node(&cursor);
    uint32_t start = ts_node_start_byte(node);
    if (broken && flat.first_error < 0 && (ts_node_is_error(node) || ts_node_is_missing(node)))
      flat.first_error = start;
    bool named = ts_node_is_named(node);
    // Brackets and separators, which are half of all nodes, fill no field.
    bool punctuation = !named && start < length && strchr("()[]{},;.:\"'", source[start]);
    uint16_t field = punctuation ? 0 : ts_tree_cursor_current_field_id(&cursor);
    if (named || field) {
      uint32_t index = flat.count++;
      uint16_t kind = ts_node_symbol(node);
      bool enter = named && (broken || !opaque[kind]);
      flat.nodes[index] = (FlatNode){kind, field, start, ts_node_end_byte(node), index + 1};
      if (depth == max_depth) {
        if (flat.too_deep < 0) flat.too_deep = start;
      } else if (enter && ts_tree_cursor_goto_first_child(&cursor)) {
        flat.nodes[index].next = parent;
        parent = index;
        depth++;
        continue;
      }
    }
    while (depth > 0 && !ts_tree_cursor_goto_next_sibling(&cursor)) {
      ts_tree_cursor_goto_parent(&cursor);
      uint32_t closed = parent;
      parent = flat.nodes[closed].next;
      flat.nodes[closed].next = flat.count;
      depth--;
    }
  } while (depth > 0);
  ts_tree_cursor_delete(&cursor);
  // A missing token can be a hidden one, which the cursor does not visit.
  if (broken && flat.first_error < 0) {
    flat.first_error = ts_node_end_byte(root);
  }
  return flat;
}
