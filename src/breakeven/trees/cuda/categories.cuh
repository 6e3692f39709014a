// Looking up categories: the twin of `category_index` in cpu/tiles.py.

#include "trees/structs.py"

// Finds a value's index among a column's categories by binary search, or returns -1.
__device__ int category_index(const CategoryLookup& lookup, int64 column, float64 value) {
  const float64* categories = lookup.values + lookup.starts[column];
  const int n_categories = lookup.starts[column + 1] - lookup.starts[column];
  if (n_categories == 0) return -1;
  int index = 0;
  for (int count = n_categories; count > 1; count -= count / 2) {
    if (categories[index + count / 2] <= value) index += count / 2;
  }
  if (categories[index] == value) return index;
  // A last NaN marks a column of an imported model's category codes. See `Categories`.
  const int last = n_categories - 1;
  if (categories[last] == categories[last] || value != value) return -1;
  return categories[index] == floor(value) ? index : last;
}
