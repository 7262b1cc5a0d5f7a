#include "points/points.h"

#include <algorithm>
#include <utility>

#include "simd/packet.h"

namespace mercer {
namespace {

using Centre = std::span<const Frame::Coordinate>;

constexpr Index kEntriesPerTask = Index{1} << 16;
constexpr Index kEntriesAhead = 256;
constexpr Index kGroup = 4;  // a task has whole groups of points, in order

// Shorter rows are faster to read from a copy, in which they lie in order.
constexpr Index kMinFeaturesInPlace = 512;

template <class Visit>
void for_each_point(const Points& points, const Job& job, Visit visit) {
  const Input& input = points.input();
  const bool walks_nonzeros = input.is_csr() && points.frame()->sparse;
  const Index entries =
      walks_nonzeros ? input.row_starts[input.rows] / (input.rows + 1) : input.features;
  const Index step = round_up(ceil_div(kEntriesPerTask, entries + 1), kGroup);
  const Index ahead = ceil_div(kEntriesAhead, input.features + 1);
  job.parallel_for(ceil_div(points.size(), step), [&](Index task, int) {
    const Index end = std::min((task + 1) * step, points.size());
    for (Index point = task * step; point < end; ++point) {
      if (point + ahead < end) input.prefetch(points.input_row(point + ahead));
      visit(point);
    }
  });
}

// Calls visit(feature, value) for the non-zeros of point − centre, in order.
template <class Visit>
void for_each_centred_nonzero(const Points& points, Index point, Centre centre, Visit visit) {
  auto next = centre.begin();
  points.input().for_each_nonzero(points.input_row(point), [&](Index feature, double value) {
    for (; next != centre.end() && next->feature < feature; ++next) {
      visit(next->feature, -next->value);
    }
    if (next != centre.end() && next->feature == feature) value -= (next++)->value;
    if (value != 0) visit(feature, value);
  });
  for (; next != centre.end(); ++next) visit(next->feature, -next->value);
}

// Works as `for_each_centred_nonzero` does, but also applies the points' scaling.
template <class Visit>
void for_each_coordinate(const Points& points, Index point, Centre centre, Visit visit) {
  const Scaling& scaling = points.scaling();
  if (!scaling.unit_rows) {
    for_each_centred_nonzero(points, point, centre, [&](Index feature, double value) {
      visit(feature, value * scaling.factor(feature));
    });
    return;
  }
  // Dividing by the largest value first keeps the squares in range.
  double largest = 0;
  double squares = 0;
  const auto for_each = [&](auto each) { for_each_centred_nonzero(points, point, centre, each); };
  for_each([&](Index, double value) { largest = std::max(largest, std::abs(value)); });
  for_each([&](Index, double value) { squares += (value / largest) * (value / largest); });
  const double shrink = 1 / std::sqrt(squares);
  for_each([&](Index feature, double value) { visit(feature, value / largest * shrink); });
}

// Sets the norms of consecutive points with `count` values each. Several points are summed at once,
// because in a single sum each addition waits for the previous one.
template <Index kPoints, class Scalar>
void set_norms(View<Scalar>& view, Index first, const Scalar* values, Index count) {
  using P = Packet<Scalar>;
  std::array<P, kPoints> squared;
  squared.fill(P::zero());
  std::array<P, kPoints> l1 = squared;
  for (Index at = 0; at < count; ++at) {
#pragma GCC unroll 4
    for (Index point = 0; point < kPoints; ++point) {
      const P value = P::all(values[point * count + at]);
      squared[point] = multiply_add(value, value, squared[point]);
      l1[point] = l1[point] + abs(value);
    }
  }
  for (Index point = 0; point < kPoints; ++point) {
    view.squared_norms[first + point] = squared[point].first();
    view.l1_norms[first + point] = l1[point].first();
  }
}

template <class Scalar>
void fill_dense(View<Scalar>& view, const Points& points, Centre centre, const Job& job) {
  const Index features = view.features;
  const Index size = points.size() * features;
  constexpr Index kSlack = Packet<Scalar>::kSize;  // pack_panel reads whole packets
  view.values = Buffer<Scalar>(size + kSlack);
  std::fill_n(view.values.data() + size, kSlack, Scalar{0});
  std::vector<double> negated_centre(features);
  for (const auto [feature, value] : centre) negated_centre[feature] = -value;

  for_each_point(points, job, [&](Index point) {
    Scalar* row = view.values.data() + point * features;
    const double* shift = negated_centre.data();
    if (points.scaling().is_plain() && !points.input().is_csr()) {
      points.input().for_each_entry(points.input_row(point), [=](Index feature, double value) {
        row[feature] = static_cast<Scalar>(value + shift[feature]);
      });
    } else {
      std::fill_n(row, features, Scalar{0});
      for_each_coordinate(points, point, centre, [=](Index feature, double value) {
        row[feature] = static_cast<Scalar>(value);
      });
    }
    if (point % kGroup == kGroup - 1) {
      set_norms<kGroup>(view, point + 1 - kGroup, row - (kGroup - 1) * features, features);
    } else if (point >= points.size() / kGroup * kGroup) {
      set_norms<1>(view, point, row, features);
    }
  });
}

template <class Scalar>
void fill_sparse(View<Scalar>& view, const Points& points, Centre centre, const Job& job) {
  std::vector<Index>& starts = view.row_starts;
  if (starts.empty()) {
    starts.resize(points.size() + 1);
    for_each_point(points, job, [&](Index point) {
      for_each_centred_nonzero(points, point, centre, [&](Index, double) { ++starts[point + 1]; });
    });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
  }
  view.values = Buffer<Scalar>(starts.back());
  view.feature_indices = Buffer<FeatureIndex>(starts.back());

  for_each_point(points, job, [&](Index point) {
    Index at = starts[point];
    for_each_coordinate(points, point, centre, [&](Index feature, double value) {
      if (at == starts[point + 1]) return;  // another thread has written to the caller's array
      view.feature_indices[at] = static_cast<FeatureIndex>(feature);
      view.values[at++] = static_cast<Scalar>(value);
    });
    require(at == starts[point + 1], "The input changed while it was being read.");
    set_norms<1>(view, point, view.values.data() + starts[point], at - starts[point]);
  });
}

// pack_panel reads whole packets, which would pass the end of the input. So its last row is copied.
template <class Scalar>
void fill_in_place(View<Scalar>& view, const Points& points, const Job& job) {
  const Index features = view.features;
  const Index last = points.input().rows - 1;
  const Scalar* values = std::get<const Scalar*>(points.input().values);
  view.values = Buffer<Scalar>(features + Packet<Scalar>::kSize);
  std::fill_n(std::copy_n(values + last * features, features, view.values.data()),
              Packet<Scalar>::kSize, Scalar{0});
  view.in_place.resize(points.size());
  for_each_point(points, job, [&](Index point) {
    const Index row = points.input_row(point);
    view.in_place[point] = row == last ? view.values.data() : values + row * features;
    set_norms<1>(view, point, view.in_place[point], features);
  });
}

template <class Scalar>
std::unique_ptr<View<Scalar>> build_view(const Points& points, const auto& fill) {
  auto view = std::make_unique<View<Scalar>>();
  view->features = points.input().features;
  view->squared_norms.resize(points.size());
  view->l1_norms.resize(points.size());
  fill(*view);
  if (points.size() > 0) view->largest_squared_norm = std::ranges::max(view->squared_norms);
  return view;
}

}  // namespace

Points::Points(Input input, std::vector<Index> rows, std::shared_ptr<const Frame> frame,
               Scaling scaling)
    : input_(input),
      rows_(std::move(rows)),
      frame_(std::move(frame)),
      scaling_(std::move(scaling)) {
  require(scaling_.factors.empty() || std::ssize(scaling_.factors) == input_.features,
          "Each feature needs a scale.");
  require_within(rows_, input_.rows);
  if (!frame_) frame_ = std::make_shared<Frame>(choose_frame(input_, rows_));
}

Points::Points(std::shared_ptr<const Sequences> sequences, std::vector<Index> rows,
               std::shared_ptr<const Frame> frame)
    : Points({.rows = sequences->size(), .features = 0, .values = {}}, std::move(rows),
             frame ? std::move(frame) : std::make_shared<Frame>(), {}) {
  sequences_ = std::move(sequences);
}

template <class Scalar>
const View<Scalar>& Points::view(bool centred, const Job& job) const {
  centred = centred && !frame_->centre.empty();
  const auto fill = [&](View<Scalar>& fresh) {
    if (sequences_) {
      std::ranges::copy(sequences_->with_themselves(rows_, job), fresh.squared_norms.begin());
      return;
    }
    const Centre centre = centred ? Centre(frame_->centre) : Centre();
    if (!frame_->sparse) return fill_dense(fresh, *this, centre, job);
    // A view in the other precision has already counted the non-zeros.
    using Other = std::conditional_t<std::is_same_v<Scalar, float>, double, float>;
    const View<Other>* other = std::get<Views<Other>>(views_)[centred ? 1 : 0].view;
    if (other != nullptr) fresh.row_starts = other->row_starts;
    fill_sparse(fresh, *this, centre, job);
  };
  return std::get<Views<Scalar>>(views_)[centred ? 1 : 0].get(
      [&] { return build_view<Scalar>(*this, fill); });
}

template <class Scalar>
const View<Scalar>& Points::view_in_place(const Job& job) const {
  const bool is_ready = std::holds_alternative<const Scalar*>(input_.values) && !input_.is_csr() &&
                        !frame_->sparse && scaling_.is_plain();
  if (!is_ready || rows_.empty() || input_.features < kMinFeaturesInPlace)
    return view<Scalar>(false, job);
  const auto fill = [&](View<Scalar>& fresh) { fill_in_place(fresh, *this, job); };
  return std::get<Views<Scalar>>(views_).back().get(
      [&] { return build_view<Scalar>(*this, fill); });
}

template const View<float>& Points::view(bool, const Job&) const;
template const View<double>& Points::view(bool, const Job&) const;
template const View<float>& Points::view_in_place(const Job&) const;
template const View<double>& Points::view_in_place(const Job&) const;

}  // namespace mercer
