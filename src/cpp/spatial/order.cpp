#include "spatial/order.h"

#include <algorithm>
#include <random>

#include "simd/packet.h"

namespace mercer {
namespace {

constexpr Index kPointsPerChunk = 256;

// An axis counts as a gap between two groups from this value of `Spread::two_sidedness`.
constexpr double kGap = 0.9;

// A random cut leaves at least this share of the points on each side.
constexpr double kLeastShare = 0.3;

// The values of some points along one axis. The sums are of their offsets from the first value.
struct Spread {
  double first = 0;
  double low = kInfinity;
  double high = -kInfinity;
  double sum = 0;
  double squares = 0;

  // Returns the variance over its largest possible value. That is 1 if there are only two values,
  // as for a level of a category, and a third if the values are spread evenly.
  double two_sidedness(double count) const {
    const double offset = sum / count;
    const double largest = (first + offset - low) * (high - first - offset);
    return largest > 0 ? std::clamp((squares / count - offset * offset) / largest, 0.0, 1.0) : 0;
  }
};

struct Node {
  Index begin;
  Index end;
};

class Splitter {
  using P = Packet<float>;

 public:
  Splitter(const Coordinates& coordinates, Indices points, Index block_size, std::uint64_t seed)
      : coordinates_(coordinates), block_size_(block_size), seed_(seed), entries_(points.size()) {
    for (Index place = 0; place < std::ssize(points); ++place) {
      entries_[place] = {.values = coordinates.of(points[place]), .place = place};
    }
  }

  // Reorders a node's points, and returns where its second child begins.
  Index split(Node node, const Job& job) {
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
      const double share = (spread.first + spread.sum / count - spread.low) / extent;
      const double score =
          extent * sides * (sides >= kGap ? 1 + share * (1 - share) : 0.5 + draw());
      if (score > best) std::tie(best, axis) = std::pair(score, each);
    }
    const Spread& spread = spreads[axis];
    for (Entry& entry : entries) entry.key = entry.values[axis];
    const double mean = spread.first + spread.sum / count;
    const auto is_below = [mean](const Entry& entry) { return entry.key < mean; };
    Index below = std::ranges::count_if(entries, is_below);
    if (spread.two_sidedness(count) >= kGap && 0 < below && below < size) {
      std::ranges::stable_partition(entries, is_below);
      return node.begin + below;
    }
    if (seed_ == 0) {
      const Index blocks = ceil_div(size, block_size_);
      const Index least = ceil_div(blocks, 4);
      below =
          block_size_ * std::clamp((below + block_size_ / 2) / block_size_, least, blocks - least);
    } else {
      below =
          std::max<Index>(std::llround(count * std::lerp(kLeastShare, 1 - kLeastShare, draw())), 1);
    }
    std::ranges::nth_element(entries, entries.begin() + below, {}, &Entry::key);
    return node.begin + below;
  }

  Index place(Index at) const { return entries_[at].place; }

 private:
  struct Entry {
    const float* values;
    Index place;
    float key = 0;
  };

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
  constexpr Index kPointsPerTask = 4096;
  Coordinates chosen(std::ssize(points), axes_);
  job.parallel_for(ceil_div(std::ssize(points), kPointsPerTask), [&](Index task, int) {
    const Index end = std::min((task + 1) * kPointsPerTask, std::ssize(points));
    for (Index at = task * kPointsPerTask; at < end; ++at)
      copy_values(of(points[at]), axes_, chosen.of(at));
  });
  return chosen;
}

Partition spatial_partition(const Coordinates& coordinates, Indices points, Index block_size,
                            std::uint64_t seed, const Job& job) {
  Partition partition;
  if (points.empty()) return partition;
  Splitter splitter(coordinates, points, block_size, seed);
  for (std::vector<Node> level = {{0, std::ssize(points)}}; !level.empty();) {
    std::erase_if(level, [&](Node node) {
      const bool is_block = node.end - node.begin <= block_size;
      if (is_block) partition.ends.push_back(node.end);
      return is_block;
    });
    std::vector<Node> children(2 * level.size());
    job.parallel_for(std::ssize(level), [&](Index at, int) {
      const Index middle = splitter.split(level[at], job);
      children[2 * at] = {level[at].begin, middle};
      children[2 * at + 1] = {middle, level[at].end};
    });
    level = std::move(children);
  }
  std::ranges::sort(partition.ends);
  partition.places.resize(points.size());
  for (Index at = 0; at < std::ssize(points); ++at) partition.places[at] = splitter.place(at);
  return partition;
}

}  // namespace mercer
