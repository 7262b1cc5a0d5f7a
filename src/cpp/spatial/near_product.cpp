#include "spatial/near_product.h"

#include <atomic>

#include "reductions/product.h"
#include "simd/packet.h"

namespace mercer {
namespace {

struct Cutoff {
  double term;   // the terms below this are left out
  double total;  // their sum
};

// Finds a cut-off that is within a factor of four of the highest that the budget allows.
Cutoff find_cutoff(std::span<const double> terms, double budget) {
  using P = Packet<double>;
  const Index whole = std::ssize(terms) / P::kSize * P::kSize;
  for (double term = budget;; term /= 4) {
    P sums = P::zero();
    for (Index at = 0; at < whole; at += P::kSize) {
      const P values = P::load(&terms[at]);
      sums = sums + ((values < P::all(term)) & values);
    }
    double total = sums.sum();
    for (const double value : terms.subspan(whole)) total += value < term ? value : 0;
    if (total <= budget) return {term, total};
  }
}

// The weights in the order of the blocks of rows.
struct OrderedWeights {
  OrderedWeights(const Partition& rows, const Weights& weights)
      : values(rows.places.size() * weights.per_row),
        sizes(rows.places.size()),
        block_sizes(rows.blocks()) {
    for (Index block = 0, at = 0; block < rows.blocks(); ++block) {
      for (; at < rows.ends[block]; ++at) {
        for (Index index = 0; index < weights.per_row; ++index) {
          const double weight = weights.values[rows.places[at] * weights.per_row + index];
          values[at * weights.per_row + index] = weight;
          sizes[at] = std::max(sizes[at], std::isnan(weight) ? kInfinity : std::abs(weight));
        }
        block_sizes[block] += sizes[at];
      }
    }
  }

  std::vector<double> values;
  std::vector<double> sizes;  // the largest of each row
  std::vector<double> block_sizes;
};

// One thread's search for the rows that matter to a block of columns.
class NearRows {
 public:
  NearRows(const Envelope& envelope, const BlockedList& rows, const Weights& weights,
           const OrderedWeights& ordered)
      : envelope_(envelope), rows_(rows), weights_(weights), ordered_(ordered) {}

  void find(Boxes box, double error) {
    const Cutoff coarse = find_blocks(box, error / 2);
    const Partition& partition = rows_.partition;
    terms_.clear();
    for (const Index block : blocks_) {
      const Boxes around = rows_.blocks->boxes().only(block);
      const auto bounds = envelope_.bounds(box, rows_.blocks->members(block), &around, workspace_);
      multiply(bounds, &ordered_.sizes[partition.begin(block)]);
      terms_.insert(terms_.end(), bounds.begin(), bounds.end());
    }
    keep_rows(find_cutoff(terms_, error - coarse.total).term);
  }

  Indices points() const { return Indices(points_).first(count_); }
  Weights weights() const { return {values_.data(), weights_.per_row, groups_, weights_.outputs}; }

 private:
  static void multiply(std::span<double> bounds, const double* sizes) {
    for (Index at = 0; at < std::ssize(bounds); ++at) bounds[at] *= sizes[at];
  }

  Cutoff find_blocks(Boxes box, double budget) {
    const auto terms = envelope_.bounds(box, rows_.blocks->boxes(), nullptr, workspace_);
    multiply(terms, ordered_.block_sizes.data());
    const Cutoff cutoff = find_cutoff(terms, budget);
    blocks_.clear();
    for (Index block = 0; block < std::ssize(terms); ++block) {
      if (!(terms[block] < cutoff.term)) blocks_.push_back(block);
    }
    return cutoff;
  }

  void keep_rows(double cutoff) {
    const Partition& partition = rows_.partition;
    const Index per_row = weights_.per_row;
    points_.resize(std::max(points_.size(), terms_.size()));
    values_.resize(points_.size() * per_row);
    groups_.clear();
    const double* term = terms_.data();
    auto group = weights_.groups.begin();
    Index count = 0;
    for (const Index block : blocks_) {
      const Index begin = partition.begin(block);
      if (groups_.empty() || group->end <= begin) {
        while (group->end <= begin) ++group;
        groups_.push_back(*group);
      }
      for (Index at = begin; at < partition.ends[block]; ++at) {
        points_[count] = rows_.blocks->points()[at];
        if (per_row == 1) {
          values_[count] = ordered_.values[at];
        } else {
          std::copy_n(&ordered_.values[at * per_row], per_row, &values_[count * per_row]);
        }
        count += *term++ < cutoff ? 0 : 1;
      }
      groups_.back().end = count;
    }
    count_ = count;
  }

  const Envelope& envelope_;
  const BlockedList& rows_;
  const Weights& weights_;
  const OrderedWeights& ordered_;
  std::vector<double> workspace_;
  std::vector<Index> blocks_;
  std::vector<double> terms_;  // for each row of those blocks
  Index count_ = 0;
  std::vector<Index> points_;
  std::vector<double> values_;
  std::vector<RowGroup> groups_;
};

}  // namespace

template <class Scalar>
Index add_near_product(const Source<Scalar>& source, const Envelope& envelope,
                       const BlockedList& rows, const Weights& weights, const BlockedList& columns,
                       double error, double* sums, const Job& job) {
  const OrderedWeights ordered(rows.partition, weights);
  const Partition& partition = columns.partition;
  const Job serial = job.serial();
  std::vector<std::unique_ptr<NearRows>> searches(job.threads());
  std::atomic<Index> entries = 0;
  job.parallel_for(partition.blocks(), [&](Index block, int thread) {
    auto& near = searches[thread];
    if (!near) near = std::make_unique<NearRows>(envelope, rows, weights, ordered);
    near->find(columns.blocks->boxes().only(block), error);
    if (near->points().empty()) return;

    const Indices points =
        columns.blocks->points().subspan(partition.begin(block), partition.size(block));
    std::vector<double> totals(points.size() * weights.outputs);
    add_product<Scalar>({source, near->points(), points}, near->weights(), totals.data(), serial);
    const double* total = totals.data();
    for (const Index place : partition.members(block)) {
      for (Index output = 0; output < weights.outputs; ++output) {
        sums[place * weights.outputs + output] += *total++;
      }
    }
    entries += std::ssize(near->points()) * std::ssize(points);
  });
  return entries;
}

template Index add_near_product(const Source<float>&, const Envelope&, const BlockedList&,
                                const Weights&, const BlockedList&, double, double*, const Job&);
template Index add_near_product(const Source<double>&, const Envelope&, const BlockedList&,
                                const Weights&, const BlockedList&, double, double*, const Job&);

}  // namespace mercer
