#include "spatial/order.h"

#include <algorithm>
#include <random>

#include "simd/packet.h"

namespace mercer {
namespace {

constexpr Index kPointsPerChunk = 256;

// An axis counts as a gap between two groups from this value of `Spread::two_sidedness`.
constexpr double kGap = 0.9;

// A random cut is up to this many standard deviations from the mean. It is moved if the node has
// over kMaxImbalance times the points of one side.
constexpr double kMaxShift = 0.7;
constexpr Index kMaxImbalance = 6;

// The values of some points along one axis. The sums are of their offsets from the first value.
struct Spread {
  double first = 0;
  double low = kInfinity;
  double high = -kInfinity;
  double sum = 0;
  double squares = 0;

  double mean(double count) const { return first + sum / count; }
  double variance(double count) const {
    return std::max((squares - sum * sum / count) / count, 0.0);
  }

  // Returns the variance over its largest possible value. That is 1 if there are only two values,
  // as for a level of a category, and a third if the values are spread evenly.
  double two_sidedness(double count) const {
    const double largest = (mean(count) - low) * (high - mean(count));
    return largest > 0 ? std::min(variance(count) / largest, 1.0) : 0;
  }
};

struct Node {
  Index begin;
  Index end;
  Index parent = -1;  // the cut that made it
  Index side = 0;
};

class Splitter {
  using P = Packet<float>;

 public:
  Splitter(const Coordinates& coordinates, Indices points, Indices places, Index block_size,
           std::uint64_t seed)
      : coordinates_(coordinates), block_size_(block_size), seed_(seed), entries_(points.size()) {
    for (Index at = 0; at < std::ssize(places); ++at) {
      entries_[at] = {.values = coordinates.of(points[places[at]]), .place = places[at]};
    }
  }

  // Splits the nodes, a level at a time, until each is a block.
  Tree grow(std::vector<Node> level, const Job& job) {
    Tree tree;
    while (!level.empty()) {
      std::erase_if(level, [&](Node node) {
        const bool is_block = node.end - node.begin <= block_size_;
        if (is_block) tree.leaves.ends.push_back(node.end);
        return is_block;
      });
      const Index first = std::ssize(tree.cuts);
      tree.cuts.resize(first + level.size());
      std::vector<Node> children(2 * level.size());
      job.parallel_for(std::ssize(level), [&](Index at, int) {
        const Node node = level[at];
        const Cut cut = tree.cuts[first + at] = split(node, job);
        if (node.parent >= 0) tree.cuts[node.parent].children[node.side] = first + at;
        children[2 * at] = {node.begin, cut.at, first + at, 0};
        children[2 * at + 1] = {cut.at, node.end, first + at, 1};
      });
      level = std::move(children);
    }
    std::ranges::sort(tree.leaves.ends);
    tree.leaves.places.resize(entries_.size());
    std::ranges::transform(entries_, tree.leaves.places.begin(), &Entry::place);
    return tree;
  }

 private:
  struct Entry {
    const float* values;
    Index place;
  };

  // Reorders a node's points, and returns the cut between its children.
  Cut split(Node node, const Job& job) {
    const std::span entries = std::span(entries_).subspan(node.begin, node.end - node.begin);
    const Index size = std::ssize(entries);
    const auto count = static_cast<double>(size);
    std::minstd_rand random((seed_ * kGoldenRatio + node.begin * 31 + node.end) * kGoldenRatio >>
                            33U);
    const auto draw = [&] { return seed_ == 0 ? 0.5 : static_cast<double>(random()) * 0x1p-31; };

    // The score is about the distance between the two halves. Among equal gaps, it prefers the one
    // that leaves the tree shallow.
    const std::vector<Spread> spreads = measure(entries, job);
    Index axis = 0;
    double best = 0;
    for (Index each = 0; each < coordinates_.axes(); ++each) {
      const Spread& spread = spreads[each];
      const double extent = spread.high - spread.low;
      if (extent == 0) continue;
      const double sides = spread.two_sidedness(count);
      const double share = (spread.mean(count) - spread.low) / extent;
      const double score =
          extent * sides * (sides >= kGap ? 1 + share * (1 - share) : 0.5 + draw());
      if (score > best) std::tie(best, axis) = std::pair(score, each);
    }
    const Spread& spread = spreads[axis];
    const bool is_gap = spread.two_sidedness(count) >= kGap;
    const double shift =
        is_gap ? 0 : kMaxShift * (2 * draw() - 1) * std::sqrt(spread.variance(count));
    const double limit = spread.mean(count) + shift;
    const Index below =
        move_to_front(entries, [=](const Entry& entry) { return entry.values[axis] < limit; });
    const Index fewer = std::min(below, size - below);
    if (is_gap ? fewer > 0 : seed_ != 0 && fewer * kMaxImbalance >= size) {
      return {node.begin + below, is_gap};
    }
    const Index blocks = ceil_div(size, block_size_);
    const Index least = ceil_div(blocks, 4);
    const Index wanted =
        block_size_ * std::clamp((below + block_size_ / 2) / block_size_, least, blocks - least);
    const auto side = wanted < below ? entries.first(below) : entries.subspan(below);
    std::ranges::nth_element(side, side.begin() + (wanted < below ? wanted : wanted - below), {},
                             [axis](const Entry& entry) { return entry.values[axis]; });
    return {node.begin + wanted, false};
  }

  std::vector<Spread> measure(std::span<const Entry> entries, const Job& job) const {
    const Index axes = coordinates_.axes();
    const float* origin = entries.front().values;
    std::vector<Spread> spreads(axes);
    for (Index first = 0; first < std::ssize(entries); first += kPointsPerChunk) {
      if (first % (kPointsPerChunk * kPointsPerChunk) == 0) job.check();
      const auto chunk =
          entries.subspan(first, std::min(kPointsPerChunk, std::ssize(entries) - first));
      for (Index axis = 0; axis < axes; axis += P::kSize) {
        const P start = P::load(origin + axis);
        P low = start;
        P high = start;
        P sum = P::zero();
        P squares = P::zero();
        for (const Entry& entry : chunk) {
          const P values = P::load(entry.values + axis);
          low = min(low, values);
          high = max(high, values);
          sum = sum + (values - start);
          squares = multiply_add(values - start, values - start, squares);
        }
        const auto lanes = std::bit_cast<std::array<std::array<float, P::kSize>, 4>>(
            std::array{low, high, sum, squares});
        for (Index lane = 0; lane < std::min(P::kSize, axes - axis); ++lane) {
          Spread& spread = spreads[axis + lane];
          spread = {origin[axis + lane], std::min<double>(spread.low, lanes[0][lane]),
                    std::max<double>(spread.high, lanes[1][lane]), spread.sum + lanes[2][lane],
                    spread.squares + lanes[3][lane]};
        }
      }
    }
    return spreads;
  }

  const Coordinates& coordinates_;
  Index block_size_;
  std::uint64_t seed_;
  std::vector<Entry> entries_;
};

}  // namespace

Coordinates::Coordinates(Index points, Index axes)
    : axes_(axes), values_(points * axes + Packet<float>::kSize) {
  std::fill_n(of(points), Packet<float>::kSize, 0.0F);
}

Coordinates Coordinates::subset(Indices points, const Job& job) const {
  constexpr Index kPointsPerShare = 4096;
  Coordinates chosen(std::ssize(points), axes_);
  job.for_each(std::ssize(points), kPointsPerShare,
               [&](Index at) { copy_values(of(points[at]), axes_, chosen.of(at)); });
  return chosen;
}

Tree spatial_tree(const Coordinates& coordinates, Index count, Index leaf_size, const Job& job) {
  const std::vector<Index> all = all_indices(count);
  return Splitter(coordinates, all, all, leaf_size, 0).grow({{0, count}}, job);
}

Partition spatial_partition(const Coordinates& coordinates, std::span<const Cut> cuts,
                            Indices points, Blocking blocking, const Job& job) {
  if (points.empty()) return {};
  std::vector<Index> places = all_indices(std::ssize(points));
  const auto point_at = [&](Index place) { return points[place]; };
  if (!std::ranges::is_sorted(points)) std::ranges::stable_sort(places, {}, point_at);

  std::vector<Node> nodes;
  const auto follow = [&](const auto& self, Node node, const Cut* cut) -> void {
    const Index size = node.end - node.begin;
    if (size == 0) return;
    if (cut == nullptr || size <= blocking.size ||
        (size < blocking.least_followed && !cut->is_gap)) {
      return nodes.push_back(node);
    }
    const auto first = places.begin();
    const Index middle =
        std::ranges::lower_bound(first + node.begin, first + node.end, cut->at, {}, point_at) -
        first;
    const auto child = [&](Index side) {
      return cut->children[side] == 0 ? nullptr : &cuts[cut->children[side]];
    };
    self(self, {node.begin, middle}, child(0));
    self(self, {middle, node.end}, child(1));
  };
  follow(follow, {0, std::ssize(points)}, cuts.empty() ? nullptr : cuts.data());
  return Splitter(coordinates, points, places, blocking.size, blocking.seed)
      .grow(std::move(nodes), job)
      .leaves;
}

}  // namespace mercer
