#include "spatial/envelope.h"

#include <ranges>

#include "gram/metrics.h"
#include "points/row_statistics.h"
#include "simd/micro_kernels.h"

namespace mercer {
namespace {

constexpr Index kMaxAxes = 128;
constexpr Index kPointsPerTask = 4096;

// Moving a point back to this limit only shortens its distances, and keeps their squares finite.
constexpr double kMaxCoordinate = 1e17;

// A box is widened by this share of its coordinates, and a distance is shortened by the second
// share. Together they cover the rounding of float32.
constexpr float kWidening = 4 * kRoundoff<float>;
constexpr float kShortening = 4 * kMaxAxes * kRoundoff<float>;

bool falls_with_distance(const Leaf& leaf) {
  const Metric metric = leaf.measure.metric;
  return leaf.bounds().falls && is_distance(metric) && metric != Metric::angle &&
         leaf.parameters.gamma > 0;
}

// Returns the largest gamma of the leaves that fall with this measure.
double steepest(Measure measure, const ComputedGram& gram) {
  double gamma = 0;
  for (const Leaf& leaf : gram.program().leaves()) {
    if (leaf.measure == measure && falls_with_distance(leaf)) {
      gamma = std::max(gamma, leaf.parameters.gamma);
    }
  }
  return gamma;
}

Leaf bounding_leaf(Leaf leaf, const ComputedGram& gram, const Job& job) {
  if (falls_with_distance(leaf)) {
    leaf.parameters.gamma /= steepest(leaf.measure, gram);
    return leaf;
  }
  const Metric metric = leaf.measure.metric;
  double largest = is_distance(metric) ? kInfinity : 0;
  if (metric == Metric::tanimoto) {
    largest = 1;  // `metrics` would unpack rows of bits
  } else if (!is_distance(metric) && metric != Metric::none) {
    largest = largest_metric(gram.metrics(job)[gram.program().measure_index(leaf.measure)]);
  }
  return {{Metric::none}, &find_profile("power"), {.coef0 = leaf.bounds(largest).magnitude}};
}

// Returns nothing if the kernel divides by something that varies, which no upper bound limits.
std::optional<Program> bounding_program(const ComputedGram& gram, const Job& job) {
  std::vector<Instruction> instructions = gram.program().instructions();
  std::vector<char> varies;  // for each value on the program's stack
  for (Instruction& instruction : instructions) {
    if (Leaf* leaf = std::get_if<Leaf>(&instruction)) {
      varies.push_back(leaf->measure.metric != Metric::none ? 1 : 0);
      // A constant is kept as it is, because a normalisation may divide by it.
      const bool is_kept = varies.back() == 0 && leaf->parameters.coef0 >= 0;
      if (!is_kept) *leaf = bounding_leaf(*leaf, gram, job);
    } else if (const Power* power = std::get_if<Power>(&instruction)) {
      if (power->exponent < 0) return std::nullopt;
    } else if (std::get<Operation>(instruction) == Operation::normalize) {
      if (varies.end()[-1] != 0 || varies.end()[-2] != 0) return std::nullopt;
      varies.erase(varies.end() - 2, varies.end());
    } else {
      varies.end()[-2] = std::max(varies.end()[-2], varies.back());
      varies.pop_back();
    }
  }
  return Program(std::move(instructions));
}

// Adds one axis's term to the least distances between a box and others.
template <Metric kMetric>
[[gnu::flatten]] void add_axis(float low, float high, const float* lows, const float* highs,
                               Index count, float* distances) {
  using P = Packet<float>;
  for (Index at = 0; at < count; at += P::kSize) {
    const P left = min(P::load(highs + at), P::all(high));
    const P right = max(P::load(lows + at), P::all(low));
    const P gap = max(right - left, P::zero());
    P factor = kMetric == Metric::squared_l2 ? gap : P::all(1);
    if constexpr (kMetric == Metric::chi2) {
      factor = gap / max(left + right, P::all(std::numeric_limits<float>::min()));
    }
    multiply_add(gap, factor, P::load(distances + at)).store(distances + at);
  }
}

}  // namespace

std::optional<Envelope> Envelope::of(const ComputedGram& gram, Indices columns, const Job& job) {
  if (gram.has_sequences() || std::ranges::none_of(gram.program().leaves(), falls_with_distance))
    return std::nullopt;
  std::optional<Program> program = bounding_program(gram, job);
  if (!program) return std::nullopt;

  std::vector<std::pair<double, Axis>> candidates;
  for (Index index = 0; index < std::ssize(program->measures()); ++index) {
    const Measure measure = program->measures()[index];
    const Points& points = *gram.column_side()[measure.space];
    const double gamma = steepest(measure, gram);
    const double unit = measure.metric == Metric::squared_l2 ? std::sqrt(gamma) : gamma;
    const FeatureMoments moments = feature_moments(points.input(), input_rows(points, columns),
                                                   std::vector<double>(columns.size(), 1), job);
    const auto& centre = points.frame()->centre;
    for (Index at = 0; at < std::ssize(moments.features); ++at) {
      const Index feature = moments.features[at];
      Axis axis = {index, feature, 0, unit * std::abs(points.scaling().factor(feature))};
      const auto found = std::ranges::lower_bound(centre, feature, {}, &Frame::Coordinate::feature);
      if (is_centred(measure.metric) && found != centre.end() && found->feature == feature) {
        axis.centre = found->value;
      }
      const double deviation = axis.factor * std::sqrt(moments.variances[at]);
      if (deviation > 0 && std::isfinite(axis.factor)) candidates.emplace_back(deviation, axis);
    }
  }
  if (candidates.empty()) return std::nullopt;
  std::ranges::stable_sort(candidates, std::greater{}, &std::pair<double, Axis>::first);
  std::vector<Axis> axes;
  for (const auto& [deviation, axis] : candidates | std::views::take(kMaxAxes))
    axes.push_back(axis);
  std::ranges::sort(axes, {},
                    [](const Axis& axis) { return std::pair(axis.measure, axis.feature); });
  return Envelope(std::move(*program), std::move(axes));
}

Coordinates Envelope::coordinates(const Side& side, Indices points, const Job& job) const {
  const Index count = std::ssize(axes_);
  Coordinates coordinates(std::ssize(points), count);
  const auto along = [](const Axis& axis, double value) {
    const double scaled = (value - axis.centre) * axis.factor;
    return static_cast<float>(std::min(std::max(scaled, -kMaxCoordinate), kMaxCoordinate));
  };
  const auto locate = [&](Index point, float* to) {
    for (Index at = 0; at < count;) {
      const Index measure = axes_[at].measure;
      const Points& space = *side[program_.measures()[measure].space];
      const auto is_next = [&] { return at < count && axes_[at].measure == measure; };
      space.input().for_each_entry(space.input_row(point), [&](Index feature, double value) {
        for (; is_next() && axes_[at].feature <= feature; ++at) {
          to[at] = along(axes_[at], axes_[at].feature == feature ? value : 0);
        }
      });
      for (; is_next(); ++at) to[at] = along(axes_[at], 0);
    }
  };
  job.for_each(std::ssize(points), kPointsPerTask,
               [&](Index at) { locate(points[at], coordinates.of(at)); });
  return coordinates;
}

std::span<double> Envelope::bounds(Boxes box, Boxes others, const Boxes* around,
                                   std::vector<double>& workspace) const {
  constexpr Index kRun = 256;
  const Index width = round_up(others.count, Packet<float>::kSize);
  workspace.assign(program_.tile_count() * width, 0);
  std::array<float, kRun> distances;
  for (Index first = 0; first < width; first += kRun) {
    const Index count = std::min(kRun, width - first);
    for (Index axis = 0; axis < std::ssize(axes_);) {
      const Index measure = axes_[axis].measure;
      const Metric metric = program_.measures()[measure].metric;
      const auto add = metric == Metric::squared_l2 ? add_axis<Metric::squared_l2>
                       : metric == Metric::l1       ? add_axis<Metric::l1>
                                                    : add_axis<Metric::chi2>;
      std::fill_n(distances.begin(), count, 0.0F);
      for (; axis < std::ssize(axes_) && axes_[axis].measure == measure; ++axis) {
        const float low = box.low[axis * box.stride];
        const float high = box.high[axis * box.stride];
        if (around != nullptr && low <= around->low[axis * around->stride] &&
            around->high[axis * around->stride] <= high) {
          continue;
        }
        const Index line = axis * others.stride + first;
        add(low - kWidening * std::abs(low), high + kWidening * std::abs(high), others.low + line,
            others.high + line, count, distances.data());
      }
      double* tile = &workspace[program_.measure_tile(measure) * width + first];
      for (Index at = 0; at < count; ++at) tile[at] = distances[at] * (1 - kShortening);
    }
  }
  program_.run(workspace.data(), width, width);
  return std::span(workspace).first(others.count);
}

double Envelope::largest() const {
  constexpr Index kWidth = Packet<double>::kSize;
  std::vector<double> tiles(program_.tile_count() * kWidth);
  program_.run(tiles.data(), kWidth, kWidth);
  return tiles.front();
}

}  // namespace mercer
