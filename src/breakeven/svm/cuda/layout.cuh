// Mirrors layout.py and similarity.py. REAL is the type of the dot products.

enum Status { SEEDING, RUNNING, CONVERGED, EXHAUSTED, TOO_NOISY };
enum Shape { LINEAR, POLY, RBF, SIGMOID };

constexpr int LANE_PLACES = 4, PLACE_MASK = 1023;
constexpr float64 GAP_SHARE = 0.2;
constexpr int STEPS_A_PLACE = 8;
constexpr float32 LEAST_CURVATURE = 1e-12f;
constexpr int NOBODY = -1;
#define UNBOUNDED __longlong_as_double(0x7ff0000000000000LL)

struct Kernel {
  int64 shape, degree;
  float64 gamma, coef0;
};

struct Problem {
  Kernel kernel;
  int64 first, n_variables, n_positive, n_sides, is_mirrored;
  float64 C, tolerance;
  int64 most_steps;
  float64 most_squares;
  int64 status, n_steps, n_seeded, n_changed;
  float64 gap, levels[2];
};

// `Batch`, `Products`, and what only a GPU needs.
struct Batch {
  Problem* problems;
  const int32* rows;
  const float64* weights;
  float64 *coefficients, *pulls;
  int64 set_size;
  int32 *members, *member_rows, *member_slots, *changed;
  float64* changes;

  const REAL *products, *norms;
  int64 width;

  REAL* matrices;       // [problem, place, place]: each working set's kernel values
  const int32* active;  // the problem of each blockIdx.x
};
