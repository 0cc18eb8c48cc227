#include <stdbool.h>
#include <stdint.h>

// A FlatNode is one node of a tree laid out in preorder. Its descendants are
// the nodes before index `next`.
typedef struct {
  uint16_t kind, field;
  uint32_t start, end, next;
} FlatNode;

typedef struct {
  FlatNode *nodes;
  uint32_t count;
  int64_t first_error, too_deep; // byte offsets, or -1
} FlatTree;

void use_c_allocator(void);
void release_memory(void);
void *parse_source(const void *language, const char *source, uint32_t length, double cpu_seconds);
FlatTree flatten(const void *tree, const char *source, uint32_t length, const bool *opaque, uint32_t max_depth);
void ts_tree_delete(void *tree);
