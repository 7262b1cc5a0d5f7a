#include "reductions/shifted_products.h"

#include <algorithm>

#include "base/buffer.h"
#include "linalg/fourier.h"
#include "reductions/parallelogram.h"

namespace mercer {
namespace {

constexpr Index kBandDiagonals = Parallelogram::kDiagonals;

// A longer transform wastes less on the overlap of its runs, but leaves the cache.
constexpr Index kLongestTransform = 4096;

// Each thread holds megabytes for each matrix, so their number is limited.
constexpr Index kMaxBandsAtOnce = 32;

// The powers of smaller values would be subnormal, which is slow.
constexpr double kSmallestBase = 1e-30;

// The diagonals are cut into runs of rows. A run of A meets that run of B and the next shifts − 1
// rows, and they all fit in one transform. This returns the length that takes the least work.
Index transform_length(Index size, Index shifts) {
  const auto work = [=](Index length) { return ceil_div(size, length - shifts + 1) * length; };
  const auto shortest = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(shifts + 1)));
  Index best = shortest;
  for (Index length = best; length <= std::max(kLongestTransform, 2 * shortest); length *= 2) {
    if (work(length) < work(best)) best = length;
  }
  return best;
}

void add_values(std::span<const double> from, std::span<double> to) {
  std::ranges::transform(from, to, to.begin(), std::plus{});
}

// One side's matrices on one run of one band. Two diagonals make one complex sequence, because the
// real part of a complex correlation is the sum of the correlations of its two parts.
class BandReader {
 public:
  using P = Packet<double>;
  static constexpr Index kTermSize = FourierTransform::kTermSize;

  // `is_weighted` says that this side carries the diagonals' weights into the products.
  BandReader(std::span<const OffsetPowers> side, const FourierTransform& transform,
             bool is_weighted, const Job& job)
      : side_(side),
        transform_(transform),
        is_weighted_(is_weighted),
        size_(std::ssize(side[0].block.rows)),
        // The extra term keeps the sequences out of one cache set.
        stride_((transform.length() + 1) * kTermSize) {
    pieces_.reserve(side.size());
    for (const OffsetPowers& each : side) {
      matrices_ += std::ssize(each.offsets) / size_;
      pieces_.emplace_back(each.block.source, job);
    }
    terms_ = Buffer<double>(matrices_ * kBandDiagonals / kTermSize * stride_);
  }

  Index matrices() const { return matrices_; }
  Index groups() const { return groups_; }
  const OffDiagonalSums& sums() const { return sums_; }

  // A group is the diagonals that fill the lanes of one term.
  double* sequence(Index matrix, Index group) {
    return &terms_[(matrix * groups_ + group) * stride_];
  }

  // The diagonals 1 to n / 2 hold each pair of rows once, but an even n has the last one twice.
  void start_band(Index first_diagonal) {
    first_diagonal_ = first_diagonal;
    groups_ = ceil_div(std::min(kBandDiagonals, size_ / 2 + 1 - first_diagonal), kTermSize);
    for (Index at = 0; at < kBandDiagonals; ++at) {
      const Index twice = 2 * (first_diagonal + at);
      weights_[at] = twice < size_ ? 1 : (twice == size_ ? 0.5 : 0);
      factors_[at] = is_weighted_ ? weights_[at] : 1;
    }
    sums_.rows.assign(matrices_ * size_, 0.0);
    sums_.squares.assign(matrices_, 0.0);
  }

  // Reads and transforms `rows` rows from `top`. The first `counted` of them go into the sums.
  void read_run(Index top, Index rows, Index counted, const Job& job) {
    Index matrix = 0;
    const Index distinct = std::min(rows, size_);  // later rows repeat the first ones
    for (Index at = 0; at < std::ssize(side_); ++at) {
      for (Index done = 0; done < distinct; done += Parallelogram::kRows) {
        const Index height = std::min(Parallelogram::kRows, distinct - done);
        read_piece(side_[at], pieces_[at], matrix, {top + done, height, done, counted - done}, job);
      }
      matrix += std::ssize(side_[at].offsets) / size_;
    }
    for (Index index = 0; index < matrices_ * groups_; ++index) {
      job.check();
      double* terms = sequence(0, index);
      std::copy_n(terms, (rows - distinct) * kTermSize, terms + distinct * kTermSize);
      std::fill(terms + rows * kTermSize, terms + transform_.length() * kTermSize, 0.0);
      transform_.forward(terms);
    }
  }

 private:
  struct Extent {
    Index top;
    Index rows;
    Index first_term;
    Index counted_rows;
  };

  // Calls visit(at, (first + at) modulo n) for each `at` below `count`.
  void for_each_wrapped(Index first, Index count, const auto& visit) const {
    for (Index done = 0, place = first % size_; done < count; place = 0) {
      const Index run = std::min(count - done, size_ - place);
      for (Index at = 0; at < run; ++at) visit(done + at, place + at);
      done += run;
    }
  }

  void read_piece(const OffsetPowers& powers, Parallelogram& piece, Index first_matrix,
                  Extent extent, const Job& job) {
    const Index top = extent.top;
    const Index left = top + first_diagonal_;
    const Index height = extent.rows;
    const Index width = height + groups_ * kTermSize - 1;
    std::array<Index, Parallelogram::kRows> rows;
    std::array<Index, Parallelogram::kColumns> columns;
    for_each_wrapped(top, height, [&](Index at, Index i) { rows[at] = powers.block.rows[i]; });
    for_each_wrapped(left, width, [&](Index at, Index j) { columns[at] = powers.block.rows[j]; });
    piece.read(Indices(rows).first(height), Indices(columns).first(width), job);

    for (Index power = 0; power < std::ssize(powers.offsets) / size_; ++power) {
      const Index matrix = first_matrix + power;
      const double* offsets = &powers.offsets[power * size_];
      Margins taken;
      for_each_wrapped(top, height, [&](Index at, Index i) { taken.rows[at] = offsets[i]; });
      for_each_wrapped(left, width, [&](Index at, Index j) { taken.columns[at] = offsets[j]; });
      const Margins added = add_terms(piece, matrix, extent, taken, power > 0);
      double* sums = &sums_.rows[matrix * size_];
      for_each_wrapped(top, height, [&](Index at, Index i) { sums[i] += added.rows[at]; });
      for_each_wrapped(left, width, [&](Index at, Index j) { sums[j] += added.columns[at]; });
    }
  }

  // A number for each row and each column of a piece.
  struct Margins {
    std::array<double, Parallelogram::kRows> rows{};
    std::array<double, Parallelogram::kColumns> columns{};
  };

  // Copies the piece to the sequences, and returns its sums.
  [[gnu::flatten]] Margins add_terms(Parallelogram& piece, Index matrix, Extent extent,
                                     const Margins& offsets, bool takes_next_power) {
    Margins sums;
    P squares = P::zero();
    const Index diagonals = groups_ * kTermSize;
    const Index stride = stride_;
    double* terms = sequence(matrix, 0) + extent.first_term * kTermSize;
    for (Index row = 0; row < extent.rows; ++row, terms += kTermSize) {
      double* values = piece.row(row);
      const P row_offset = P::all(offsets.rows[row]);
      P row_sum = P::zero();
      P row_squares = P::zero();
      for (Index at = 0; at < diagonals; at += P::kSize) {
        P value = P::load(values + at);
        if (takes_next_power) {
          value = max(value, P::all(kSmallestBase));
          value = (value * value) * (value * value);
          value.store(values + at);
        }
        value = value - row_offset - P::load(&offsets.columns[row + at]);
        (value * P::load(&factors_[at])).store(terms + at / kTermSize * stride + at % kTermSize);
        if (row >= extent.counted_rows) continue;
        const P weighted = value * P::load(&weights_[at]);
        row_sum = row_sum + weighted;
        row_squares = multiply_add(weighted, value, row_squares);
        (P::load(&sums.columns[row + at]) + weighted).store(&sums.columns[row + at]);
      }
      sums.rows[row] = row_sum.sum();
      squares = squares + row_squares;
    }
    sums_.squares[matrix] += 2 * squares.sum();
    return sums;
  }

  std::span<const OffsetPowers> side_;
  const FourierTransform& transform_;
  bool is_weighted_;
  Index size_;
  Index stride_;
  Index matrices_ = 0;
  Index first_diagonal_ = 0;
  Index groups_ = 0;
  std::array<double, kBandDiagonals> weights_{};
  std::array<double, kBandDiagonals> factors_{};
  std::vector<Parallelogram> pieces_;  // one for each of the side's sources
  Buffer<double> terms_;
  OffDiagonalSums sums_;
};

// The correlations of one band, as a spectrum for each pair of a left and a right matrix.
class BandCorrelation {
 public:
  BandCorrelation(const std::array<std::vector<OffsetPowers>, 2>& sides,
                  const FourierTransform& transform, const Job& job)
      : left_(sides[0], transform, true, job),
        right_(sides[1], transform, false, job),
        size_(std::ssize(sides[0][0].block.rows)),
        length_(transform.length()) {}

  void compute(Index band, Index shifts, const Job& job) {
    left_.start_band(1 + band * kBandDiagonals);
    right_.start_band(1 + band * kBandDiagonals);
    spectra_.assign(left_.matrices() * right_.matrices() * length_, 0.0);
    const Index run = length_ - shifts + 1;
    for (Index top = 0; top < size_; top += run) {
      const Index rows = std::min(run, size_ - top);
      left_.read_run(top, rows, rows, job);
      right_.read_run(top, rows + shifts - 1, rows, job);
      // All the matrices' terms at a few frequencies stay in the cache while every pair is taken.
      for (Index first = 0; first < length_; first += kFrequencies) {
        job.check();
        for (Index pair = 0; pair < left_.matrices() * right_.matrices(); ++pair) {
          add_products(pair, first, std::min(first + kFrequencies, length_));
        }
      }
    }
  }

  void add_to(std::vector<std::complex<double>>& spectra,
              std::array<OffDiagonalSums, 2>& sums) const {
    spectra.resize(spectra_.size());
    std::ranges::transform(spectra_, spectra, spectra.begin(), std::plus{});
    add_sums(left_.sums(), sums[0]);
    add_sums(right_.sums(), sums[1]);
  }

 private:
  using P = Packet<double>;
  using Complex = FourierTransform::Complex;
  static constexpr Index kFrequencies = 32;

  static void add_sums(const OffDiagonalSums& from, OffDiagonalSums& to) {
    to.rows.resize(from.rows.size());
    to.squares.resize(from.squares.size());
    add_values(from.rows, to.rows);
    add_values(from.squares, to.squares);
  }

  // spectrum += Σ conj(a)·b, over the lanes and the groups.
  [[gnu::flatten]] void add_products(Index pair, Index begin, Index end) {
    const Index left = pair / right_.matrices();
    const Index right = pair % right_.matrices();
    for (Index frequency = begin; frequency < end; ++frequency) {
      const Index place = frequency * FourierTransform::kTermSize;
      P real = P::zero();
      P imag = P::zero();
      for (Index group = 0; group < left_.groups(); ++group) {
        const Complex a = Complex::load(left_.sequence(left, group) + place);
        const Complex b = Complex::load(right_.sequence(right, group) + place);
        real = multiply_add(a.real, b.real, multiply_add(a.imag, b.imag, real));
        imag = multiply_add(a.real, b.imag, multiply_add(-a.imag, b.real, imag));
      }
      spectra_[pair * length_ + frequency] += std::complex(real.sum(), imag.sum());
    }
  }

  BandReader left_;
  BandReader right_;
  Index size_;
  Index length_;
  std::vector<std::complex<double>> spectra_;
};

// Returns whether the matrices may be read on any thread.
bool check_sides(const std::array<std::vector<OffsetPowers>, 2>& sides, Index shifts) {
  require(!sides[0].empty() && !sides[1].empty(), "Each side needs a matrix.");
  const Index size = std::ssize(sides[0][0].block.rows);
  require(size >= 2 && 0 < shifts && shifts <= size, "There are too few rows for these shifts.");
  bool is_native = true;
  for (const auto& side : sides) {
    for (const auto& [block, offsets] : side) {
      require(std::ssize(block.rows) == size && std::ranges::equal(block.rows, block.columns) &&
                  !offsets.empty() && std::ssize(offsets) % size == 0,
              "The matrices must be square and of one order, with an offset for each row.");
      is_native = is_native && !block.source.traits().calls_back;
    }
  }
  return is_native;
}

}  // namespace

ShiftedProducts shifted_products(const std::array<std::vector<OffsetPowers>, 2>& sides,
                                 Index shifts, const std::function<void(double)>& progress,
                                 const Job& job) {
  const Job alone = job.serial();
  const Job& team = check_sides(sides, shifts) ? job : alone;
  const Index size = std::ssize(sides[0][0].block.rows);
  const Index bands = ceil_div(size / 2, kBandDiagonals);
  const FourierTransform transform(transform_length(size, shifts));

  std::vector<BandCorrelation> tasks;
  const Index at_once = std::min({Index{team.threads()}, bands, kMaxBandsAtOnce});
  tasks.reserve(at_once);
  for (Index task = 0; task < at_once; ++task) tasks.emplace_back(sides, transform, alone);

  ShiftedProducts result;
  std::vector<std::complex<double>> spectra;
  for (Index first = 0; first < bands; first += at_once) {
    const Index count = std::min(at_once, bands - first);
    team.parallel_for(count,
                      [&](Index task, int) { tasks[task].compute(first + task, shifts, alone); });
    for (Index task = 0; task < count; ++task) tasks[task].add_to(spectra, result.sums);
    progress(static_cast<double>(first + count) / static_cast<double>(bands));
  }

  // Each pair of rows was read once, and stands for two entries.
  const double scale = 2 / static_cast<double>(transform.length());
  for (Index first = 0; first < std::ssize(spectra); first += transform.length()) {
    job.check();
    transform.backward(&spectra[first]);
    for (Index shift = 0; shift < shifts; ++shift) {
      result.products.push_back(scale * spectra[first + shift].real());
    }
  }
  return result;
}

}  // namespace mercer
