#include "linalg/triangular.h"

#include <algorithm>
#include <cmath>

#include "simd/micro_kernels.h"

namespace mercer {
namespace {

// A matrix up to this order is not halved.
constexpr Index kSmall = 48;

// The number of right-hand sides that one task solves lies between these.
constexpr Index kFewestColumns = 32;
constexpr Index kMostColumns = 512;

// A pivoted factorisation updates the rest of its matrix after this many columns.
constexpr Index kPivotBlock = 64;

// The blocks of a square matrix: two on the diagonal, and the one below it.
template <class Scalar>
struct Halves {
  explicit Halves(MatrixView<Scalar> A)
      : split(round_up(A.rows / 2, kSmall / 2)),
        rest(A.rows - split),
        first(A.block(0, 0, split, split)),
        below(A.block(split, 0, rest, split)),
        second(A.block(split, split, rest, rest)) {}

  Index split;
  Index rest;
  MatrixView<Scalar> first;
  MatrixView<Scalar> below;
  MatrixView<Scalar> second;
};

// Solves by substitution, with the right-hand sides along the SIMD lanes.
template <class Scalar>
void solve_small(MatrixView<Scalar> T, MatrixView<Scalar> B, Triangle triangle) {
  using P = Packet<Scalar>;
  const Index size = T.rows;
  const auto place = [&](Index step) {
    return triangle == Triangle::lower ? step : size - 1 - step;
  };
  std::array<std::array<Scalar, kRowWidth<Scalar>>, kSmall> lines;
  for (Index left = 0; left < B.columns; left += kRowWidth<Scalar>) {
    const Index count = std::min(kRowWidth<Scalar>, B.columns - left);
    const Index width = round_up(count, P::kSize);
    for (Index step = 0; step < size; ++step) {
      const Index row = place(step);
      Scalar* line = lines[row].data();
      for (Index at = 0; at < count; ++at) line[at] = B(row, left + at);
      std::fill(line + count, line + width, Scalar{0});
      const P pivot = P::all(T(row, row));
      fold_terms<Scalar>(
          step,
          [&](Index done) { return Term<Scalar>{T(row, place(done)), lines[place(done)].data()}; },
          width, AddProduct{},
          [&](Index at, P known) { ((P::load(line + at) - known) / pivot).store(line + at); });
      for (Index at = 0; at < count; ++at) B(row, left + at) = line[at];
    }
  }
}

template <class Scalar>
void solve_by_halves(MatrixView<Scalar> T, MatrixView<Scalar> B, Triangle triangle,
                     const Job& job) {
  if (T.rows <= kSmall) return solve_small(T, B, triangle);
  const Halves<Scalar> halves(T);
  const auto top = B.some_rows(0, halves.split);
  const auto bottom = B.some_rows(halves.split, halves.rest);
  if (triangle == Triangle::lower) {
    solve_by_halves(halves.first, top, triangle, job);
    add_matrix_product(bottom, halves.below, top, -1, Triangle::both, job);
    solve_by_halves(halves.second, bottom, triangle, job);
  } else {
    solve_by_halves(halves.second, bottom, triangle, job);
    const auto above = T.block(0, halves.split, halves.split, halves.rest);
    add_matrix_product(top, above, bottom, -1, Triangle::both, job);
    solve_by_halves(halves.first, top, triangle, job);
  }
}

template <class Scalar>
bool cholesky_small(MatrixView<Scalar> A) {
  std::array<std::array<Scalar, kSmall>, kSmall> columns;
  for (Index column = 0; column < A.rows; ++column) {
    auto& current = columns[column];
    for (Index row = column; row < A.rows; ++row) current[row] = A(row, column);
    for (Index done = 0; done < column; ++done) {
      const Scalar factor = columns[done][column];
      for (Index row = column; row < A.rows; ++row) current[row] -= factor * columns[done][row];
    }
    if (!(current[column] > 0 && std::isfinite(current[column]))) return false;
    const Scalar root = std::sqrt(current[column]);
    for (Index row = column + 1; row < A.rows; ++row) A(row, column) = current[row] /= root;
    A(column, column) = root;
  }
  return true;
}

// Replaces the lower triangle of a small matrix by that of solve(the identity).
template <class Scalar, class Solve>
void replace_by_solution(MatrixView<Scalar> L, Solve solve) {
  std::vector<Scalar> values(L.rows * L.rows);
  const MatrixView<Scalar> X = {values.data(), L.rows, L.rows, L.rows, 1};
  for (Index row = 0; row < L.rows; ++row) X(row, row) = 1;
  solve(X);
  for (Index row = 0; row < L.rows; ++row) {
    for (Index column = 0; column <= row; ++column) L(row, column) = X(row, column);
  }
}

// The block below the diagonal becomes that of L⁻¹, which is −second⁻¹·below·first⁻¹.
template <class Scalar>
void invert_below(const Halves<Scalar>& halves, const Job& job) {
  const auto lines = halves.below.column_step == 1 ? halves.below : halves.below.transposed();
  for (Index line = 0; line < lines.rows; ++line) {
    for (Index at = 0; at < lines.columns; ++at) lines(line, at) = -lines(line, at);
  }
  solve_triangular(halves.first.transposed(), halves.below.transposed(), Triangle::upper, job);
  solve_triangular(halves.second, halves.below, Triangle::lower, job);
}

// Exchanges two rows and the same two columns, with first < second, in the lower triangle.
void exchange(MatrixView<double> A, Index first, Index second) {
  std::swap(A(first, first), A(second, second));
  for (Index at = 0; at < first; ++at) std::swap(A(first, at), A(second, at));
  for (Index at = first + 1; at < second; ++at) std::swap(A(at, first), A(second, at));
  for (Index at = second + 1; at < A.rows; ++at) std::swap(A(at, first), A(at, second));
}

}  // namespace

template <class Scalar>
void solve_triangular(MatrixView<Scalar> T, MatrixView<Scalar> B, Triangle triangle,
                      const Job& job) {
  const Job team =
      suited_to(static_cast<double>(T.rows * T.rows) * static_cast<double>(B.columns), job);
  const Index shares = team.threads() == 1 ? 1 : 2 * team.threads();
  const Index tasks =
      std::min(B.columns / kFewestColumns, round_up(ceil_div(B.columns, kMostColumns), shares));
  if (tasks < team.threads()) return solve_by_halves(T, B, triangle, team);
  team.parallel_for(tasks, [&](Index task, int) {
    const Index left = B.columns * task / tasks;
    const Index right = B.columns * (task + 1) / tasks;
    solve_by_halves(T, B.some_columns(left, right - left), triangle, team.serial());
  });
}

template <class Scalar>
bool cholesky(MatrixView<Scalar> A, const Job& job) {
  if (A.rows <= kSmall) return cholesky_small(A);
  const Halves<Scalar> halves(A);
  if (!cholesky(halves.first, job)) return false;
  solve_triangular(halves.first, halves.below.transposed(), Triangle::lower, job);
  add_matrix_product(halves.second, halves.below, halves.below.transposed(), -1, Triangle::lower,
                     job);
  return cholesky(halves.second, job);
}

template <class Scalar>
void invert_lower(MatrixView<Scalar> L, const Job& job) {
  if (L.rows <= kSmall) {
    return replace_by_solution(L, [&](auto X) { solve_small(L, X, Triangle::lower); });
  }
  const Halves<Scalar> halves(L);
  invert_below(halves, job);
  invert_lower(halves.first, job);
  invert_lower(halves.second, job);
}

// With X the block of L⁻¹ below its diagonal, the inverse is (first·firstᵀ)⁻¹ + XᵀX at the top,
// second⁻ᵀ·X below that, and (second·secondᵀ)⁻¹ at the bottom.
template <class Scalar>
void invert_cholesky(MatrixView<Scalar> L, const Job& job) {
  if (L.rows <= kSmall) {
    return replace_by_solution(L, [&](auto X) {
      solve_small(L, X, Triangle::lower);
      solve_small(L.transposed(), X, Triangle::upper);
    });
  }
  const Halves<Scalar> halves(L);
  invert_below(halves, job);
  invert_cholesky(halves.first, job);
  add_matrix_product(halves.first, halves.below.transposed(), halves.below, 1, Triangle::lower,
                     job);
  solve_triangular(halves.second.transposed(), halves.below, Triangle::upper, job);
  invert_cholesky(halves.second, job);
}

Index pivoted_cholesky(MatrixView<double> A, double floor, std::span<Index> order, const Job& job) {
  const Index size = A.rows;
  std::vector<double> pivots(size);
  for (Index first = 0; first < size; first += kPivotBlock) {
    job.check();
    const Index end = std::min(first + kPivotBlock, size);
    for (Index row = first; row < size; ++row) pivots[row] = A(row, row);
    for (Index column = first; column < end; ++column) {
      const Index best = std::max_element(pivots.begin() + column, pivots.end()) - pivots.begin();
      if (!(pivots[best] > floor && pivots[best] > 0)) return column;
      if (best != column) exchange(A, column, best);
      std::swap(pivots[column], pivots[best]);
      std::swap(order[column], order[best]);

      const Index rest = size - column - 1;
      const Index done = column - first;
      add_matrix_product(A.block(column + 1, column, rest, 1),
                         A.block(column + 1, first, rest, done),
                         A.block(column, first, 1, done).transposed(), -1, Triangle::both, job);
      const double root = A(column, column) = std::sqrt(pivots[column]);
      for (Index row = column + 1; row < size; ++row) {
        const double entry = A(row, column) /= root;
        pivots[row] -= entry * entry;
      }
    }
    const auto panel = A.block(end, first, size - end, end - first);
    add_matrix_product(A.block(end, end, size - end, size - end), panel, panel.transposed(), -1,
                       Triangle::lower, job);
  }
  return size;
}

template void solve_triangular(MatrixView<float>, MatrixView<float>, Triangle, const Job&);
template void solve_triangular(MatrixView<double>, MatrixView<double>, Triangle, const Job&);
template bool cholesky(MatrixView<float>, const Job&);
template bool cholesky(MatrixView<double>, const Job&);
template void invert_lower(MatrixView<float>, const Job&);
template void invert_lower(MatrixView<double>, const Job&);
template void invert_cholesky(MatrixView<float>, const Job&);
template void invert_cholesky(MatrixView<double>, const Job&);

}  // namespace mercer
