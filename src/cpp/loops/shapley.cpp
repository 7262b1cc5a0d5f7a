#include "loops/shapley.h"

#include "base/buffer.h"
#include "simd/packet.h"

namespace mercer {
namespace {

using Products = Packet<double>;

// This many nodes advance together, which hides the latency of each one's chain of multiplications.
constexpr Index kNodesAtOnce = 5;
using AtNodes = std::array<Products, kNodesAtOnce>;

struct NodeGroup {
  AtNodes nodes;
  AtNodes weights;
};

// The last group is filled with nodes that have no weight.
std::vector<NodeGroup> node_groups(Quadrature rule) {
  const Index count = std::ssize(rule.nodes);
  std::vector<NodeGroup> groups(ceil_div(count, kNodesAtOnce));
  for (Index at = 0; at < round_up(count, kNodesAtOnce); ++at) {
    NodeGroup& group = groups[at / kNodesAtOnce];
    group.nodes[at % kNodesAtOnce] = Products::all(at < count ? rule.nodes[at] : 0);
    group.weights[at % kNodesAtOnce] = Products::all(at < count ? rule.weights[at] : 0);
  }
  return groups;
}

// Copies one row's factors for a packet of products, which starts at `first`.
void pack_factors(FactorArray from, Index row, Index first, Products* to) {
  const Index lanes = std::min(Products::kSize, from.products - first);
  for (Index player = 0; player < from.players; ++player) {
    std::array<double, Products::kSize> padded = {};
    copy_values(from.values + (row * from.players + player) * from.products + first, lanes,
                padded.data());
    to[player] = Products::load(padded.data());
  }
}

// Adds some nodes' share of the Shapley values to `sums`. The product over the other players is
// that of the earlier ones times that of the later ones, since a factor of zero cannot be divided.
void add_nodes(const Products* a, const Products* b, const NodeGroup& group,
               std::span<AtNodes> earlier, Products* sums) {
  const AtNodes nodes = group.nodes;
  AtNodes product = group.weights;
  for (Index player = 0; player < std::ssize(earlier); ++player) {
    const Products start = b[player];
    const Products change = a[player] - start;
#pragma GCC unroll 8
    for (Index at = 0; at < kNodesAtOnce; ++at) {
      earlier[player][at] = product[at];
      product[at] = product[at] * multiply_add(nodes[at], change, start);
    }
  }
  product.fill(Products::all(1));
  for (Index player = std::ssize(earlier) - 1; player >= 0; --player) {
    const Products start = b[player];
    const Products change = a[player] - start;
    Products integral = Products::zero();
#pragma GCC unroll 8
    for (Index at = 0; at < kNodesAtOnce; ++at) {
      integral = multiply_add(earlier[player][at], product[at], integral);
      product[at] = product[at] * multiply_add(nodes[at], change, start);
    }
    sums[player] = multiply_add(change, integral, sums[player]);
  }
}

}  // namespace

void sum_shapley_values(FactorArray rows, FactorArray background, Quadrature rule, double* sums,
                        const Job& job) {
  constexpr Index kStepsBetweenChecks = Index{1} << 18;
  const Index players = rows.players;
  const Index packets = ceil_div(rows.products, Products::kSize);
  const std::vector<NodeGroup> groups = node_groups(rule);
  const Index run = ceil_div(kStepsBetweenChecks, players * std::ssize(groups));

  Buffer<Products> packed(packets * background.rows * players);
  job.for_each(packets * background.rows, run, [&](Index at) {
    const Index first = at / background.rows * Products::kSize;
    pack_factors(background, at % background.rows, first, &packed[at * players]);
  });

  // Consecutive tasks read the same background factors, which so stay in the cache.
  job.for_each(packets * rows.rows, ceil_div(run, 8 * background.rows), [&](Index at) {
    const Index packet = at / rows.rows;
    const Index row = at % rows.rows;
    const Index first = packet * Products::kSize;
    std::vector<Products> own(players);
    std::vector<Products> totals(players, Products::zero());
    std::vector<AtNodes> earlier(players);
    pack_factors(rows, row, first, own.data());
    for (Index other = 0; other < background.rows; ++other) {
      if ((other + 1) % run == 0) job.check();
      const Products* theirs = &packed[(packet * background.rows + other) * players];
      for (const NodeGroup& group : groups) {
        add_nodes(own.data(), theirs, group, earlier, totals.data());
      }
    }
    for (Index player = 0; player < players; ++player) {
      std::array<double, Products::kSize> lanes;
      totals[player].store(lanes.data());
      copy_values(lanes.data(), std::min(Products::kSize, rows.products - first),
                  sums + (row * players + player) * rows.products + first);
    }
  });
}

}  // namespace mercer
