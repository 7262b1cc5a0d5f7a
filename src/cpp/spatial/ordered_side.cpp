#include "spatial/ordered_side.h"

#include <utility>

namespace mercer {
namespace {

// Sparse rows are made dense, so that they can use direct differences, if they stay this short.
constexpr Index kMaxDenseFeatures = 128;
constexpr double kMaxDenseGrowth = 16;

// Returns the place of each of `count` points in a list, or nothing unless it has each one once.
std::vector<Index> places_of_all(Indices points, Index count) {
  if (std::ssize(points) != count) return {};
  std::vector<Index> places(count, -1);
  for (Index place = 0; place < count; ++place) {
    if (std::exchange(places[points[place]], place) >= 0) return {};
  }
  return places;
}

}  // namespace

Frames near_frames(const Side& side) {
  Frames frames;
  for (const auto& points : side) {
    const Frame& frame = *points->frame();
    const auto features = static_cast<double>(points->input().features);
    const bool becomes_dense =
        frame.sparse &&
        features <= std::min<double>(kMaxDenseFeatures, kMaxDenseGrowth * frame.row_length);
    frames.push_back(becomes_dense ? std::make_shared<Frame>(Frame{false, features, frame.centre})
                                   : points->frame());
  }
  return frames;
}

OrderedSide::OrderedSide(const Envelope& envelope, const Side& side, Indices points,
                         const Frames& frames, const Job& job)
    : coordinates_(envelope.coordinates(side, points, job)), ranks_(points.size()) {
  const std::vector<Index> all = all_indices(std::ssize(points));
  auto [partition, cuts] = spatial_tree(coordinates_, std::ssize(points), kBlockSize, job);
  cuts_ = std::move(cuts);
  for (const Index rank : all) ranks_[partition.places[rank]] = rank;
  coordinates_ = coordinates_.subset(partition.places, job);

  const std::vector<Index> ordered = take(points, partition.places);
  for (Index space = 0; space < std::ssize(side); ++space) {
    const Points& original = *side[space];
    // The original keeps the caller's arrays alive.
    points_.emplace_back(new Points(original.input(), input_rows(original, ordered), frames[space],
                                    original.scaling()),
                         [kept = side[space]](const Points* copy) { delete copy; });
  }
  all_ = BlockedList::of(coordinates_, all, {all, std::move(partition.ends)}, job);
}

BlockedList OrderedSide::blocked(Indices points, std::span<const RowGroup> groups,
                                 Index least_followed, const Job& job) const {
  if (groups.size() == 1) {
    std::vector<Index> places = places_of_all(points, std::ssize(ranks_));
    if (!places.empty()) return {{std::move(places), all_.partition.ends}, all_.blocks};
  }
  Partition whole;
  for (const RowGroup& group : groups) {
    const Index begin = std::ssize(whole.places);
    const Partition part =
        partition(points.subspan(begin, group.end - begin), {kBlockSize, least_followed}, job);
    for (const Index place : part.places) whole.places.push_back(begin + place);
    for (const Index end : part.ends) whole.ends.push_back(begin + end);
  }
  return BlockedList::of(coordinates_, points, std::move(whole), job);
}

}  // namespace mercer
