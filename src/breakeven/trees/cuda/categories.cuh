// As `Lookup` in categories.py.
struct Lookup {
  const bool* is_categorical;
  const int64* starts;
  const float64* values;

  // The index of `value` among the known categories of column `place`, or -1.
  __device__ int index(int64 place, float64 value) const {
    const float64* known = values + starts[place];
    int count = starts[place + 1] - starts[place], at = 0;
    if (count == 0) return -1;
    for (; count > 1; count -= count / 2) {
      if (known[at + count / 2] <= value) at += count / 2;
    }
    if (known[at] == value) return at;
    const int last = starts[place + 1] - starts[place] - 1;
    if (known[last] == known[last] || value != value) return -1;
    return known[at] == floor(value) ? at : last;
  }
};
